//! An undo record that is accepted is written so that it reads back the same.

#![no_main]

// By path, since the crate that has them would bring all of Kubernetes' types.
#[path = "../../api/src/stored/pod_record.rs"]
mod pod_record;
#[path = "../../api/src/stored/readable.rs"]
mod readable;
#[path = "../../api/src/stored/spelling.rs"]
mod spelling;

use headroom_sizing::facts::StoredRecord;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let pod = "pod-1".into();
    let stored = pod_record::read(&pod, &[(pod_record::ANNOTATION.into(), text.into())].into());
    if let StoredRecord::Found(record) = &stored {
        assert_eq!(pod_record::read(&pod, &pod_record::write(&pod, record)), stored);
    }
});
