//! Memory that several threads take at once, as a server's do.

use std::{
    hint::black_box,
    num::NonZeroU8,
    thread,
    time::{Duration, Instant},
};

use headroom_model::Bytes;

const STEP: usize = 256 << 10;

/// Takes `amount` at an even pace, and keeps it for good.
pub(crate) fn grow(amount: Bytes, threads: NonZeroU8, over: Duration) {
    let steps = (amount.0 / STEP as u64 / u64::from(threads.get())) as u32;
    // Copied, since an unoptimised `resize` fills a byte at a time, and is never sudden.
    let filling = vec![1; STEP];
    let began = Instant::now();
    thread::scope(|scope| {
        for _ in 0..threads.get() {
            scope.spawn(|| {
                // One mapping, so that it gets huge pages where the kernel hands them out.
                let mut taken = Vec::<u8>::with_capacity(steps as usize * STEP);
                for step in 0..steps {
                    thread::sleep((over * step / steps).saturating_sub(began.elapsed()));
                    taken.extend_from_slice(&filling);
                    black_box(&mut taken);
                }
                taken.leak();
            });
        }
    });
}
