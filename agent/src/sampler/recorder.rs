//! The flight recorder: each container's last minute, and how often a node may send one.

use std::time::{Duration, Instant};

use headroom_model::{Harm, Sample, Samples};

use super::tally::Share;
use crate::detect::{CpuInterval, MemorySample};

const SECONDS: u64 = Samples::MOST as u64;
/// In the long run, a node sends one recording in this time.
const SPACING: Duration = Duration::from_secs(10);
/// How many it may send at once. Only kills may use the second half.
const BURST: u32 = 12;

#[derive(Debug)]
pub(super) struct Recorder {
    began: Instant,
    /// The number of the second that is being gathered.
    second: u64,
    gathering: Gathering,
    /// The seconds before it, each at its number modulo the length.
    past: Box<[Sample; Samples::MOST]>,
    sent: Option<(Harm, Instant)>,
}

#[derive(Debug, Default)]
struct Gathering {
    cpu: CpuInterval,
    throttled: Share,
    waiting: Share,
    stalled: Share,
    /// Only its memory is set.
    peaks: Sample,
}

impl Gathering {
    fn sample(&self) -> Sample {
        Sample {
            cpu: (!self.cpu.elapsed.is_zero()).then(|| self.cpu.rate()),
            throttled: self.throttled.ratio(),
            waiting: self.waiting.ratio(),
            stalled: self.stalled.ratio(),
            ..self.peaks
        }
    }
}

impl Recorder {
    pub(super) fn new(now: Instant) -> Self {
        let past = Box::new([Sample::default(); _]);
        Self { began: now, second: 0, gathering: Gathering::default(), past, sent: None }
    }

    pub(super) fn add_cpu(&mut self, interval: &CpuInterval, now: Instant) {
        let Gathering { cpu, throttled, waiting, .. } = self.at(now);
        cpu.elapsed += interval.elapsed;
        cpu.used = cpu.used.saturating_add(interval.used);
        throttled.add(interval.throttle.map(|throttle| throttle.stalled), interval.elapsed);
        waiting.add(interval.waiting, interval.elapsed);
    }

    pub(super) fn add_memory(&mut self, memory: &MemorySample, now: Instant) {
        let Sample { unreclaimable, current, .. } = &mut self.at(now).peaks;
        *unreclaimable = Some(memory.stat.unreclaimable).max(*unreclaimable);
        *current = Some(memory.current).max(*current);
    }

    pub(super) fn add_memory_stall(&mut self, (part, whole): (Duration, Duration), now: Instant) {
        self.at(now).stalled.add(Some(part), whole);
    }

    /// Returns the last minute, unless the node has sent too many, or one for as grave a harm
    /// overlaps it.
    pub(super) fn take(&mut self, harm: Harm, budget: &mut Budget, now: Instant) -> Samples {
        let overlaps = |(sent, at)| sent >= harm && now.duration_since(at).as_secs() < SECONDS;
        if self.sent.is_some_and(overlaps) || !budget.spend(harm, now) {
            return Samples::default();
        }
        self.sent = Some((harm, now));
        let past = self.second.saturating_sub(SECONDS)..self.second;
        let past = past.map(|second| self.past[(second % SECONDS) as usize]);
        past.chain([self.gathering.sample()]).collect()
    }

    /// Moves on to the second that `now` is in. Those in between were not measured.
    fn at(&mut self, now: Instant) -> &mut Gathering {
        let second = now.duration_since(self.began).as_secs();
        for ended in (self.second..second).take(Samples::MOST + 1) {
            self.past[(ended % SECONDS) as usize] = std::mem::take(&mut self.gathering).sample();
        }
        self.second = self.second.max(second);
        &mut self.gathering
    }
}

/// Bounds a node's recordings, so that a storm of harm adds little to its feed.
#[derive(Debug)]
pub(super) struct Budget {
    /// When all that has been sent is paid for.
    paid: Instant,
}

impl Budget {
    pub(super) const fn new(now: Instant) -> Self {
        Self { paid: now }
    }

    fn spend(&mut self, harm: Harm, now: Instant) -> bool {
        let burst = if harm == Harm::OomKill { BURST } else { BURST / 2 };
        let paid = self.paid.max(now) + SPACING;
        let is_allowed = paid <= now + SPACING * burst;
        if is_allowed {
            self.paid = paid;
        }
        is_allowed
    }
}

#[cfg(test)]
mod tests {
    use headroom_model::Millicores;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    /// The CPU of each second that is sent, where second `n` used `n` millicores.
    fn recorded(seconds: impl Iterator<Item = u32>) -> Vec<Option<u64>> {
        let began = Instant::now();
        let mut recorder = Recorder::new(began);
        for second in seconds {
            let used = Duration::from_millis(second.into());
            let interval = CpuInterval { elapsed: SECOND, used, ..CpuInterval::default() };
            recorder.add_cpu(&interval, began + SECOND * second);
        }
        let samples = recorder.take(Harm::OomKill, &mut Budget::new(began), began).to_vec();
        samples.iter().map(|sample| sample.cpu.map(|Millicores(cpu)| cpu)).collect()
    }

    #[test]
    fn it_keeps_the_last_minute_and_leaves_gaps_open() {
        assert_eq!(recorded(0..200), (140..200).map(Some).collect::<Vec<_>>());
        assert_eq!(recorded([0, 1, 3].into_iter()), [Some(0), Some(1), None, Some(3)]);
        assert_eq!(recorded((0..70).chain([500])), [&[None; 59][..], &[Some(500)]].concat());
    }

    #[test]
    fn within_a_minute_only_graver_harm_is_sent_again() {
        let began = Instant::now();
        let (mut recorder, mut budget) = (Recorder::new(began), Budget::new(began));
        let harms =
            [(Harm::Throttled, 0), (Harm::Throttled, 9), (Harm::OomKill, 9), (Harm::Throttled, 69)];
        let sent = harms.map(|(harm, at)| recorder.take(harm, &mut budget, began + SECOND * at));
        assert_eq!(sent.map(|samples| !samples.is_empty()), [true, false, true, true]);
    }

    #[test]
    fn a_storm_of_other_harm_leaves_room_for_kills() {
        let began = Instant::now();
        let mut budget = Budget::new(began);
        let mut sent =
            |harm, at| (0..100).filter(|_| budget.spend(harm, began + SECOND * at)).count();
        assert_eq!([sent(Harm::Throttled, 0), sent(Harm::OomKill, 0)], [6, 6]);
        assert_eq!([sent(Harm::Throttled, 30), sent(Harm::OomKill, 30)], [0, 3]);
    }
}
