//! A quantity that is accepted fits Kubernetes' range, and is written so that it reads back.

#![no_main]

use headroom_model::{Amount, Bytes, Millicores};

libfuzzer_sys::fuzz_target!(|text: &str| {
    check::<Millicores>(text);
    check::<Bytes>(text);
});

fn check<A: Amount>(text: &str) {
    if let Ok(amount) = text.parse::<A>() {
        assert!(i64::try_from(amount.get()).is_ok());
        assert_eq!(amount.to_string().parse(), Ok(amount));
    }
}
