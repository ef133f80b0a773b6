//! Which values of a pod template a recommendation would change.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use headroom_api::{
    TemplateSize, WorkloadRef, WorkloadSizing,
    status::{Conditions, Recommendation},
};
use headroom_model::{Allotment, Amount, Bytes, Millicores, Ratio};
use kube::ResourceExt;
use serde_json::Value;

use super::template::{self, Container};
use crate::{
    cluster::{condition, label},
    manifest::Patch,
    problem::Reporter,
    view::{
        Reason,
        listing::Listed,
        recommendations::{self, RecommendationRow},
    },
};

/// What Headroom says about one workload.
#[derive(Clone)]
pub(crate) struct Advice {
    pub(super) namespace: String,
    pub(super) workload: WorkloadRef,
    /// Empty until enough usage is known.
    pub(super) sizes: BTreeMap<String, TemplateSize>,
    /// The containers that have a size, or may get one.
    pub(super) followed: BTreeSet<String>,
    why_none: String,
    caveats: Vec<String>,
}

/// What to change in one container.
pub(crate) struct Edit {
    pub(super) pointer: String,
    pub(super) patch: Patch,
}

impl Advice {
    pub(super) fn of(sizing: &WorkloadSizing) -> Self {
        let sizes = sizing.template_sizes();
        let measured =
            sizing.stored().checkpoints.into_keys().map(|slot| slot.container.to_string());
        let ready = condition(sizing, Conditions::READY).map(|ready| ready.message.as_str());
        Self {
            namespace: sizing.namespace().unwrap_or_default(),
            workload: sizing.spec.workload_ref.clone(),
            followed: measured.chain(sizes.keys().cloned()).collect(),
            sizes,
            why_none: ready.unwrap_or("the controller has not reported on it").into(),
            caveats: RecommendationRow::caveats(sizing),
        }
    }

    pub(super) fn scanned(
        namespace: String,
        workload: WorkloadRef,
        containers: &[Recommendation],
        no_size: Option<Reason>,
    ) -> Self {
        let sizes = TemplateSize::of(containers);
        Self {
            caveats: recommendations::out_of_reach(&namespace, &workload, containers.iter()),
            namespace,
            workload,
            followed: sizes.keys().cloned().collect(),
            sizes,
            why_none: no_size.map_or("it has no container to size".into(), |reason| reason.message),
        }
    }

    /// Says what it lacks, so that silence is not taken for agreement.
    pub(super) fn announce(&self, reporter: &Reporter) {
        if self.sizes.is_empty() {
            reporter.note(format!("{} has no recommendation yet: {}", self.path(), self.why_none));
        }
        self.caveats.iter().for_each(|caveat| reporter.note(caveat));
    }

    /// As in `shop/deployment/api`.
    pub(crate) fn path(&self) -> String {
        format!("{}/{}", self.namespace, label(&self.workload))
    }

    /// Works out the edits to a template. A container that is injected into pods is in none.
    pub(super) fn edits(&self, object: &Value, threshold: Ratio) -> Result<Vec<Edit>> {
        let mut edits = Vec::new();
        for container in template::containers(&self.workload.kind, object) {
            let Some(size) = self.sizes.get(container.name) else { continue };
            if let Some(patch) = patch(&container, size, threshold).with_context(|| self.path())? {
                edits.push(Edit { pointer: container.pointer, patch });
            }
        }
        Ok(edits)
    }
}

fn patch(container: &Container, size: &TemplateSize, threshold: Ratio) -> Result<Option<Patch>> {
    fn field<A: Amount>(name: &'static str, amount: Option<A>) -> Option<(&'static str, Patch)> {
        Some((name, Patch::Text(amount?.to_string())))
    }
    let group = |name, fields: [Option<_>; 2]| {
        let fields: Vec<_> = fields.into_iter().flatten().collect();
        (!fields.is_empty()).then_some((name, Patch::Fields(fields)))
    };
    let cpu = changes::<Millicores>(container.written()?, size, threshold);
    let memory = changes::<Bytes>(container.written()?, size, threshold);
    let requests = group("requests", [field("cpu", cpu.request), field("memory", memory.request)]);
    let limits = group("limits", [field("cpu", cpu.limit), field("memory", memory.limit)]);
    Ok(group("resources", [requests, limits]).map(|field| Patch::Fields(vec![field])))
}

/// The values to write. One that the recommendation keeps is left alone, since the template may
/// hold an edit that is not deployed yet, or leave the value to a LimitRange.
fn changes<A: Amount>(
    written: Allotment<A>,
    size: &TemplateSize,
    threshold: Ratio,
) -> Allotment<A> {
    let (original, wanted) = (A::of(&size.original), A::of(&size.recommended));
    let is_near = |from: A, to: A| {
        let off = Ratio::of(from.get().abs_diff(to.get()), from.get());
        from == to || off.is_some_and(|off| off < threshold)
    };
    let changed = |wanted: Option<A>, original| wanted.filter(|_| wanted != original);
    // The API server takes a missing request to be the limit.
    let values = [
        (written.request.or(written.limit), changed(wanted.request, original.request)),
        (written.limit, changed(wanted.limit, original.limit)),
    ];
    // The two go together, since a QoS class or a LimitRange's ratio can hang on both.
    let is_due = values
        .iter()
        .any(|&(from, to)| to.is_some_and(|to| !from.is_some_and(|from| is_near(from, to))));
    let [mut request, mut limit] = values.map(|(from, to)| to.filter(|_| is_due && to != from));

    // It also refuses a request above its limit.
    let crossed = |request: Option<A>, limit: Option<A>| {
        limit.or(written.limit).is_some_and(|limit| request.or(written.request) > Some(limit))
    };
    if crossed(request, limit) && request.is_some() {
        limit = wanted.limit.max(request);
    } else if crossed(request, limit) && limit.is_some() {
        request = wanted.request.or(limit);
    }
    Allotment { request, limit }
}

#[cfg(test)]
mod tests {
    use headroom_model::Size;

    use super::*;

    /// Each is request and limit, with 0 for one that is not set.
    fn change(written: [u64; 2], original: [u64; 2], recommended: [u64; 2]) -> String {
        let cpu = |values: [u64; 2]| {
            let [request, limit] = values.map(|value| (value > 0).then_some(Millicores(value)));
            Allotment { request, limit }
        };
        let [original, recommended] =
            [original, recommended].map(|values| Size { cpu: cpu(values), ..Size::default() });
        changes(cpu(written), &TemplateSize { original, recommended }, Ratio::percent(10))
            .to_string()
    }

    #[test]
    fn drift_under_the_threshold_is_no_difference() {
        assert_eq!(change([200, 0], [200, 0], [219, 0]), "-/-");
        assert_eq!(change([200, 0], [200, 0], [220, 0]), "220m/-");
    }

    #[test]
    fn a_limit_is_written_with_its_request_however_little_it_moves() {
        assert_eq!(change([100, 400], [100, 400], [93, 300]), "93m/300m");
    }

    #[test]
    fn a_value_that_the_recommendation_keeps_is_not_written() {
        assert_eq!(change([500, 900], [500, 600], [200, 600]), "200m/-");
        assert_eq!(change([0, 0], [500, 600], [200, 600]), "200m/-");
    }

    #[test]
    fn a_request_never_ends_up_above_its_limit() {
        assert_eq!(change([100, 500], [100, 500], [520, 540]), "520m/540m");
        assert_eq!(change([100, 150], [100, 0], [300, 0]), "300m/300m");
        assert_eq!(change([500, 900], [500, 900], [470, 480]), "470m/480m");
    }
}
