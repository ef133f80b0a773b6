//! Waits out an HPA's last change of replicas.
//!
//! Metrics lag, so for a while its mean usage is still that of the old count. A request cut to suit
//! that figure would make it scale up again.

use std::{collections::BTreeSet, time::Duration};

use headroom_model::Timestamp;
use headroom_sizing::facts::{Position, Scaling, WorkloadId};

/// Three rounds of both metrics-server and the HPA controller, as they are usually set.
const SETTLES_AFTER: Duration = Duration::from_secs(45);

#[derive(Default)]
pub(crate) struct Settling(BTreeSet<(Timestamp, WorkloadId)>);

impl Settling {
    /// An HPA that has only just reached a bound does not count as being at it.
    pub(crate) fn hold(
        &mut self,
        id: &WorkloadId,
        rescaled: Option<Timestamp>,
        scaling: &mut [Scaling],
        now: Timestamp,
    ) {
        if let Some(end) = rescaled.map(|at| at + SETTLES_AFTER).filter(|&end| now < end) {
            for metric in scaling {
                metric.position = Position::Between;
            }
            self.0.insert((end, id.clone()));
        }
    }

    pub(crate) fn next_end(&self) -> Option<Timestamp> {
        self.0.first().map(|&(end, _)| end)
    }

    /// The workload whose wait ends first.
    pub(crate) fn pop(&mut self) -> Option<WorkloadId> {
        self.0.pop_first().map(|(_, id)| id)
    }
}

#[cfg(test)]
mod tests {
    use headroom_model::Resource;
    use headroom_sizing::facts::WorkloadKind;

    use super::*;

    #[test]
    fn an_hpa_is_at_its_minimum_only_once_its_metrics_have_caught_up() {
        let id = WorkloadId {
            namespace: "shop".into(),
            kind: WorkloadKind::Deployment,
            name: "web".into(),
        };
        let rescaled = Timestamp::from_unix_seconds(1000);
        let position = |settling: &mut Settling, now| {
            let mut scaling = [Scaling {
                resource: Resource::Cpu,
                container: None,
                target_percent: 50,
                usage: Some(25),
                position: Position::AtMin,
            }];
            settling.hold(&id, Some(rescaled), &mut scaling, now);
            scaling[0].position
        };
        let mut settling = Settling::default();
        assert_eq!(position(&mut settling, rescaled), Position::Between);
        let end = settling.next_end().unwrap();
        assert_eq!(settling.pop().as_ref(), Some(&id));
        assert_eq!(position(&mut settling, end), Position::AtMin);
        assert_eq!(settling.next_end(), None);
    }
}
