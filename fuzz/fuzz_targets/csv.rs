//! A usage file gives an error, or samples in order with time between them.

#![no_main]

use kubectl_headroom::{Hints, Trace};

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    if let Ok(Trace { samples, interval, .. }) = Trace::read(file, &Hints::default()) {
        assert!(samples.len() >= 2 && samples.is_sorted_by_key(|sample| sample.at));
        assert!(!interval.is_zero());
    }
});
