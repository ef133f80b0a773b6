//! An undo record that is accepted is written so that it reads back the same.

#![no_main]

use headroom_api::pod_record;
use headroom_sizing::facts::StoredRecord;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let pod = "pod-1".into();
    let stored = pod_record::read(&pod, &[(pod_record::ANNOTATION.into(), text.into())].into());
    if let StoredRecord::Found(record) = &stored {
        assert_eq!(pod_record::read(&pod, &pod_record::write(&pod, record)), stored);
    }
});
