//! Profiles and recommendations, through their public interface.

#![cfg(test)]

mod damage;
mod limits;
mod memory;
mod pace;
mod profile;
mod requests;
mod runtime;

use std::time::Duration;

use headroom_api::built_in_settings;
use headroom_model::{Allotment, Bytes, CpuUsage, MemoryUsage, Millicores, Size, Timestamp, Usage};
use headroom_sizing::{
    profile::{Profile, UsagePhase},
    recommend::{Controlled, Recommendation, Subject, Tuning, recommend},
};

/// A Monday, at midnight.
const START: Timestamp = Timestamp::from_unix_seconds(1_772_409_600);
const STEP: Duration = Duration::from_mins(5);

fn usage(span: Duration, millicores: u64, mib: u64) -> Usage {
    let mean = Millicores(millicores);
    Usage {
        span,
        cpu: Some(CpuUsage { mean, peak: mean, ..CpuUsage::default() }),
        memory: Some(MemoryUsage::unreclaimable(Bytes::mib(mib))),
    }
}

/// A step as an agent reports it, with its sub-second rates.
fn measured(millicores: u64, mib: u64) -> Usage {
    let mut usage = usage(STEP, millicores, mib);
    usage.cpu.as_mut().unwrap().rates.record(Millicores(millicores), STEP);
    usage
}

/// A container with plenty of room, whose every value may be changed.
#[derive(Clone)]
struct Container {
    profile: Profile,
    subject: Subject,
    tuning: Tuning,
    now: Timestamp,
}

impl Container {
    fn new() -> Self {
        let size = Size {
            cpu: Allotment::new(Millicores(1000), Millicores(2000)),
            memory: Allotment::new(Bytes::gib(1), Bytes::gib(2)),
        };
        let mut tuning = built_in_settings().containers.tuning;
        (tuning.cpu.overhead, tuning.memory.overhead) = (0.2, 0.1);
        tuning.cpu.controlled = Controlled::RequestsAndLimits;
        tuning.memory.controlled = Controlled::RequestsAndLimits;
        tuning.memory.allow_decrease = true;
        let subject = Subject { current: size, original: size, ..Subject::default() };
        Self { profile: Profile::default(), subject, tuning, now: START }
    }

    /// Three days at 200m and 300Mi.
    fn steady() -> Self {
        let mut container = Self::new();
        container.run(72, 200, 300);
        container
    }

    fn run(&mut self, hours: u32, millicores: u64, mib: u64) {
        self.repeat(hours * 12, &measured(millicores, mib));
    }

    fn repeat(&mut self, times: u32, usage: &Usage) {
        for _ in 0..times {
            self.now = self.now + usage.span;
            self.profile.record(usage, self.now, UsagePhase::Steady);
        }
    }

    fn advice(&self) -> Recommendation {
        recommend(&self.profile, &self.subject, &self.tuning, self.now).unwrap()
    }

    /// The target's requests, in `m` and `Mi`.
    fn requests(&self) -> (u64, u64) {
        let Size { cpu, memory } = self.advice().target;
        (cpu.request.unwrap().0, memory.request.unwrap().0 >> 20)
    }

    fn limits(&self) -> (u64, u64) {
        let Size { cpu, memory } = self.advice().target;
        (cpu.limit.unwrap().0, memory.limit.unwrap().0 >> 20)
    }

    /// Applies changes until there are none.
    fn converge(&mut self) -> Size {
        for _ in 0..100 {
            let next = self.advice().next;
            if next == std::mem::replace(&mut self.subject.current, next) {
                return next;
            }
        }
        panic!("still moving at {}", self.subject.current);
    }
}
