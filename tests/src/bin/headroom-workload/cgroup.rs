//! The limits that the kernel enforces on this container.

use std::{fs::File, os::unix::fs::FileExt, path::Path, thread, time::Duration};

use headroom_model::{Bytes, Millicores};
use headroom_tests::journal::Fact;

const INTERVAL: Duration = Duration::from_millis(100);

type Reading = fn(&str) -> Option<Fact>;

const FILES: [(&str, Reading); 4] = [
    ("cpu.max", cpu_limit),
    ("cpu.weight", |text| text.parse().ok().map(Fact::CpuWeight)),
    ("memory.max", |text| text.parse().ok().map(Bytes).map(Fact::MemoryLimit)),
    ("memory.high", |text| Some(Fact::Brake(text.parse().ok().map(Bytes)))),
];

/// Notes each file's value, and then each change. A limit of `max` is not noted.
pub(crate) fn watch(note: impl Fn(Fact)) {
    let open = |name| File::open(Path::new("/sys/fs/cgroup").join(name)).ok();
    let mut files = FILES.map(|(name, reading)| (open(name), reading, None));
    loop {
        for (file, reading, noted) in &mut files {
            let fact = file.as_ref().and_then(|file| read(file, *reading));
            if let Some(fact) = fact.filter(|fact| noted.replace(*fact) != Some(*fact)) {
                note(fact);
            }
        }
        thread::sleep(INTERVAL);
    }
}

fn read(file: &File, reading: Reading) -> Option<Fact> {
    let mut buffer = [0; 64];
    let length = file.read_at(&mut buffer, 0).ok()?;
    reading(str::from_utf8(&buffer[..length]).ok()?.trim_end())
}

fn cpu_limit(text: &str) -> Option<Fact> {
    let (quota, period) = text.split_once(' ')?;
    let limit = (quota.parse::<u64>().ok()? * 1000).checked_div(period.parse().ok()?)?;
    Some(Fact::CpuLimit(Millicores(limit)))
}
