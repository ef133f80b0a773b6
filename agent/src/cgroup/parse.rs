//! Parses cgroup files. Nothing here allocates, and malformed text gives `None`.

use std::time::Duration;

use headroom_model::{Bytes, Limit, Millicores};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CpuStat {
    pub usage_usec: u64,
    /// Absent without the cpu controller.
    pub throttling: Option<Throttling>,
}

/// What the cgroup's own quota did. An ancestor's does not show here.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Throttling {
    pub nr_periods: u32,
    pub nr_throttled: u32,
    pub throttled_usec: u64,
    /// What it ran beyond its quota, by leave of `cpu.max.burst`.
    pub burst_usec: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CpuMax {
    pub quota: Option<Duration>,
    pub period: Duration,
}

impl CpuMax {
    pub const DEFAULT: Self = Self { quota: None, period: Duration::from_millis(100) };

    pub fn limit(self) -> Limit<Millicores> {
        self.quota.map_or(Limit::Unlimited, |quota| {
            Limit::At(Millicores((quota.div_duration_f64(self.period) * 1000.0).round() as u64))
        })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MemoryEvents {
    /// Counted on the cgroup whose limit was hit.
    pub oom: u64,
    /// Counted on the victim's cgroup, once for each process.
    pub oom_kill: u64,
    /// Stays at zero before Linux 5.17.
    pub oom_group_kill: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MemoryStat {
    /// What only swap or a kill can free. It is a sum, since this file lags `memory.current`, and
    /// a difference between the two would take fresh page cache for growth.
    pub unreclaimable: Bytes,
    pub inactive_file: Option<Bytes>,
    pub refaulted_pages: u64,
    pub reclaimed_pages: u64,
}

/// Splits lines with one search for all line ends, where `str::lines` sets up a new one for each.
fn lines(text: &str) -> impl Iterator<Item = &str> {
    let ends = memchr::memchr_iter(b'\n', text.as_bytes()).chain([text.len()]);
    ends.scan(0, |start, end| text.get(std::mem::replace(start, end + 1)..end))
}

/// The values of `keys` in a file of `key value` lines.
#[expect(clippy::inline_always, reason = "known keys are compared with no call to memcmp")]
#[inline(always)]
fn values<'a, const N: usize>(text: &'a str, keys: [&str; N]) -> [Option<&'a str>; N] {
    let mut found = [None; N];
    for line in lines(text) {
        for (found, key) in found.iter_mut().zip(keys) {
            if let Some(value) = line.strip_prefix(key).and_then(|rest| rest.strip_prefix(' ')) {
                *found = Some(value);
            }
        }
    }
    found
}

pub fn number(text: &str) -> Option<u64> {
    text.trim_ascii().parse().ok()
}

pub fn bytes(text: &str) -> Option<Bytes> {
    number(text).map(Bytes)
}

pub fn cpu_stat(text: &str) -> Option<CpuStat> {
    let [usage, periods, throttled, time, burst] =
        values(text, ["usage_usec", "nr_periods", "nr_throttled", "throttled_usec", "burst_usec"]);
    // The kernel prints these two as signed 32-bit numbers, which wrap.
    let count = |text: &str| text.trim_ascii().parse::<i64>().ok().map(|count| count as u32);
    let throttling = match (periods, throttled, time) {
        (None, None, None) => None,
        _ => Some(Throttling {
            nr_periods: count(periods?)?,
            nr_throttled: count(throttled?)?,
            throttled_usec: number(time?)?,
            burst_usec: burst.map_or(Some(0), number)?,
        }),
    };
    Some(CpuStat { usage_usec: number(usage?)?, throttling })
}

pub fn cpu_max(text: &str) -> Option<CpuMax> {
    let (quota, period) = text.split_once(' ')?;
    let time = |text| number(text).filter(|&usec| usec > 0).map(Duration::from_micros);
    let quota = if quota == "max" { None } else { Some(time(quota)?) };
    Some(CpuMax { quota, period: time(period)? })
}

pub fn memory_limit(text: &str) -> Option<Limit<Bytes>> {
    if text.trim_ascii() == "max" { Some(Limit::Unlimited) } else { bytes(text).map(Limit::At) }
}

/// The microseconds in which some task was stalled. Unlike the averages, it is fresh at each read.
pub fn pressure(text: &str) -> Option<u64> {
    let some = lines(text).find(|line| line.starts_with("some "))?;
    let mut signs = memchr::memrchr_iter(b'=', some.as_bytes());
    let total = signs.find_map(|at| some[..at].ends_with(" total").then(|| &some[at + 1..]))?;
    number(&total[..total.bytes().position(|byte| byte == b' ').unwrap_or(total.len())])
}

pub fn memory_events(text: &str) -> Option<MemoryEvents> {
    let [oom, kill, group] = values(text, ["oom", "oom_kill", "oom_group_kill"]);
    Some(MemoryEvents {
        oom: number(oom?)?,
        oom_kill: number(kill?)?,
        oom_group_kill: group.map_or(Some(0), number)?,
    })
}

/// Parses `memory.stat`. It adds up the kernel's page lists and not `anon`: pages given up with
/// `MADV_FREE` move to the file list, and shared and locked ones are on the others.
pub fn memory_stat(text: &str) -> Option<MemoryStat> {
    let (mut stat, mut has_anon) = (MemoryStat::default(), false);
    let (mut kernel, mut kernel_parts, mut reclaimable_slab) = (None, Bytes(0), Bytes(0));
    for (key, value) in lines(text).filter_map(|line| line.split_once(' ')) {
        has_anon |= key == "active_anon";
        match key {
            "active_anon" | "inactive_anon" | "unevictable" | "sock" => {
                stat.unreclaimable += bytes(value)?;
            }
            // Since Linux 5.18. It also holds what has no key of its own, such as pipe buffers.
            "kernel" => kernel = Some(bytes(value)?),
            "kernel_stack" | "pagetables" | "percpu" | "vmalloc" | "slab_unreclaimable" => {
                kernel_parts += bytes(value)?;
            }
            "slab_reclaimable" => reclaimable_slab = bytes(value)?,
            "inactive_file" => stat.inactive_file = Some(bytes(value)?),
            // One key until Linux 5.9, and two since.
            "workingset_refault" | "workingset_refault_anon" | "workingset_refault_file" => {
                stat.refaulted_pages = stat.refaulted_pages.saturating_add(number(value)?);
            }
            "pgsteal" => stat.reclaimed_pages = number(value)?,
            _ => {}
        }
    }
    stat.unreclaimable += kernel.map_or(kernel_parts, |kernel| kernel - reclaimable_slab);
    has_anon.then_some(stat)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn accepted(text: &str) -> [bool; 7] {
        [
            cpu_stat(text).is_some(),
            cpu_max(text).map(CpuMax::limit).is_some(),
            memory_limit(text).is_some(),
            bytes(text).is_some(),
            pressure(text).is_some(),
            memory_events(text).is_some(),
            memory_stat(text).is_some(),
        ]
    }

    #[test]
    fn cpu_stat_is_read_by_key_and_its_counts_may_wrap() {
        let text = "nr_throttled -2\nnew.key 1\nusage_usec 70\nnr_periods 9\nthrottled_usec 31\n";
        let throttling = Some(Throttling {
            nr_periods: 9,
            nr_throttled: u32::MAX - 1,
            throttled_usec: 31,
            burst_usec: 0,
        });
        assert_eq!(cpu_stat(text), Some(CpuStat { usage_usec: 70, throttling }));
    }

    #[test]
    fn without_the_cpu_controller_throttling_is_missing_not_zero() {
        assert_eq!(cpu_stat("usage_usec 5\nuser_usec 5\n").unwrap().throttling, None);
    }

    #[test]
    fn a_quota_is_a_share_of_its_period() {
        let limit = |text| cpu_max(text).map(CpuMax::limit);
        assert_eq!(limit("41700 100000\n"), Some(Limit::At(Millicores(417))));
        assert_eq!(limit("30000 20000\n"), Some(Limit::At(Millicores(1500))));
        assert_eq!(limit("max 100000\n"), Some(Limit::Unlimited));
        assert_eq!(limit("1000 0\n"), None);
    }

    #[test]
    fn pressure_needs_no_full_line() {
        let some = "some avg10=1.50 avg60=0.40 avg300=0.08 total=91234567890\n";
        assert_eq!(pressure(some), Some(91_234_567_890));
        assert_eq!(pressure("some total=7 subtotal=8"), Some(7));
        assert_eq!(pressure("full avg10=0.00 avg60=0.00 avg300=0.00 total=4\n"), None);
    }

    fn unreclaimable(text: &str) -> u64 {
        memory_stat(text).unwrap().unreclaimable.0
    }

    #[test]
    fn page_cache_and_lookups_are_reclaimable_and_tmpfs_and_pipes_are_not() {
        let text = "anon 100\nfile 9020\nshmem 20\nsock 3\nkernel 540\nslab_reclaimable 500\n\
                    slab_unreclaimable 10\nactive_anon 70\ninactive_anon 50\npgsteal 9\n\
                    inactive_file 8000\nworkingset_refault_anon 1\nworkingset_refault_file 6\n";
        let stat = memory_stat(text).unwrap();
        assert_eq!((stat.unreclaimable.0, stat.refaulted_pages, stat.reclaimed_pages), (163, 7, 9));
    }

    #[test]
    fn pages_that_were_given_up_do_not_count_and_locked_ones_do() {
        assert_eq!(unreclaimable("anon 900\nactive_anon 100\ninactive_file 800\n"), 100);
        assert_eq!(unreclaimable("anon 100\nfile 800\nactive_anon 100\nunevictable 800\n"), 900);
    }

    #[test]
    fn an_older_kernels_memory_is_added_up_from_its_parts() {
        let text = "active_anon 100\nkernel_stack 1\npagetables 2\nslab_unreclaimable 4\n\
                    slab_reclaimable 500\n";
        assert_eq!(unreclaimable(text), 107);
    }

    #[test]
    fn an_empty_or_odd_file_gives_nothing() {
        for text in
            ["", "\n", "-1\n", "usage_usec\n", "usage_usec 1\nnr_periods 2\n", "active_anon x\n"]
        {
            assert_eq!(accepted(text), [false; 7], "{text:?}");
        }
    }

    proptest! {
        #[test]
        fn no_text_passes_for_every_format(
            text in "((usage_usec|nr_periods|active_anon|sock|oom|oom_kill|some|max|total=|-)?[ \n]?[0-9]{0,21}\\PC?){0,8}"
        ) {
            prop_assert!(accepted(&text).contains(&false));
        }
    }
}
