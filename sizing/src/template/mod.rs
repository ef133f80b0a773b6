//! The sizes that belong in a workload's pod template.

use headroom_model::{Bytes, Millicores, Size};

use crate::state::{
    pod::{Container, Pod},
    workload::Workload,
};

/// These `baselines`, but with the user's own size for what an HPA scales on.
pub(crate) fn sizes(workload: &Workload, pod: &Pod, baselines: &[Size]) -> Vec<Size> {
    let size = |(container, baseline): (&Container, &Size)| {
        let of = |is_scaled| if is_scaled { &container.record.original } else { baseline };
        Size {
            cpu: of(workload.facts.is_scaled_on::<Millicores>(&container.facts.name)).cpu,
            memory: of(workload.facts.is_scaled_on::<Bytes>(&container.facts.name)).memory,
        }
    };
    let sizes: Vec<_> = pod.containers.iter().zip(baselines).map(size).collect();
    if pod.qos_class(&sizes) == pod.qos_class(baselines) { sizes } else { pod.originals() }
}
