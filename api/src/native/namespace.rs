//! A namespace, and the LimitRanges, quotas and disruption budgets in it.

use std::collections::BTreeMap;

use headroom_model::{Allotment, Amount, Millicores, Size};
use headroom_sizing::facts::{
    DisruptionBudget, LimitRatio, NamespaceFacts, Quota, QuotaScope, Range, Ranges, Requirement,
    Selector,
};
use k8s_openapi::{
    api::{
        core::v1::{self, LimitRange, LimitRangeItem, ResourceQuota, ResourceQuotaStatus},
        policy::v1::PodDisruptionBudget,
    },
    apimachinery::pkg::{
        api::resource::Quantity, apis::meta::v1::LabelSelector, util::intstr::IntOrString,
    },
};
use kube::ResourceExt;

use super::{is_switched_on, lookup, resources::amount};
use crate::FREEZE_ANNOTATION;

/// The facts of the Namespace object itself. [`tightest`] joins them with those of its contents.
pub fn namespace(namespace: &v1::Namespace) -> NamespaceFacts {
    let frozen = is_switched_on(&namespace.metadata, FREEZE_ANNOTATION);
    NamespaceFacts { frozen, ..NamespaceFacts::default() }
}

pub fn limit_range(object: &LimitRange) -> NamespaceFacts {
    fn defaults<A: Amount>(item: &LimitRangeItem) -> Allotment<A> {
        Allotment {
            request: amount(item.default_request.as_ref()),
            limit: amount(item.default.as_ref()),
        }
    }
    let items = |kind: &'static str| {
        object.spec.iter().flat_map(|spec| &spec.limits).filter(move |item| item.type_ == kind)
    };
    let ranges = |kind| items(kind).map(ranges).fold(Ranges::default(), tightest_ranges);
    NamespaceFacts {
        container_range: ranges("Container"),
        pod_range: ranges("Pod"),
        container_defaults: items("Container")
            .map(|item| Size { cpu: defaults(item), memory: defaults(item) })
            .fold(Size::default(), Size::union),
        ..NamespaceFacts::default()
    }
}

fn ranges(item: &LimitRangeItem) -> Ranges {
    fn range<A: Amount>(item: &LimitRangeItem) -> Range<A> {
        let ratio = lookup(item.max_limit_request_ratio.as_ref(), &A::RESOURCE.to_string());
        // A ratio is written as a quantity, so 1.5 is stored as `1500m`.
        let thousandths = ratio.and_then(|Quantity(text)| text.parse::<Millicores>().ok());
        Range {
            min: amount(item.min.as_ref()),
            max: amount(item.max.as_ref()),
            max_ratio: thousandths.map(|ratio| LimitRatio(ratio.get())),
        }
    }
    // The API server keeps thousandths, of a core and of a byte.
    let max = lookup(item.max.as_ref(), "memory").and_then(|Quantity(text)| {
        text.parse::<headroom_model::Quantity>().ok()?.whole_bytes().ok()
    });
    Ranges { cpu: range(item), memory: Range { max, ..range(item) } }
}

pub fn quota(object: &ResourceQuota) -> NamespaceFacts {
    let quota = || {
        let (spec, status) = object.spec.as_ref().zip(object.status.as_ref())?;
        let named = spec.scopes.iter().flatten().map(|name| (name, Some(Requirement::Exists)));
        let selected = spec.scope_selector.iter().flat_map(|selector| &selector.match_expressions);
        let selected = selected
            .flatten()
            .map(|term| (&term.scope_name, requirement(&term.operator, term.values.as_deref())));
        let scopes = named.chain(selected).map(|(name, test)| scope(name, test?));
        let scopes: Vec<_> = scopes.collect::<Option<_>>()?;
        let room = Size { cpu: room(status), memory: room(status) };
        // Whatever else it counts, it may refuse a pod that is given its first request.
        let counts_burstable = scopes.contains(&QuotaScope::BestEffort(false));
        (room != Size::default() || counts_burstable).then_some(Quota { scopes, room })
    };
    NamespaceFacts { quotas: quota().into_iter().collect(), ..NamespaceFacts::default() }
}

/// Parses a quota's scope. It is `None` for a scope that no pod is in.
fn scope(name: &str, requirement: Requirement) -> Option<QuotaScope> {
    Some(match name {
        "Terminating" | "NotTerminating" => QuotaScope::Terminating(name == "Terminating"),
        "BestEffort" | "NotBestEffort" => QuotaScope::BestEffort(name == "BestEffort"),
        "CrossNamespacePodAffinity" => QuotaScope::CrossNamespaceAffinity,
        "PriorityClass" => QuotaScope::PriorityClass(requirement),
        _ => return None,
    })
}

pub(super) fn requirement(operator: &str, values: Option<&[String]>) -> Option<Requirement> {
    let values = values.unwrap_or_default().to_vec();
    Some(match operator {
        "In" => Requirement::In(values),
        "NotIn" => Requirement::NotIn(values),
        "Exists" => Requirement::Exists,
        "DoesNotExist" => Requirement::DoesNotExist,
        _ => return None,
    })
}

/// Reads a label selector, unless it has an operator that is not known.
pub(crate) fn selector(selector: &LabelSelector) -> Option<Selector> {
    let labels = selector.match_labels.iter().flatten();
    let labels =
        labels.map(|(key, value)| Some((key.clone(), Requirement::In(vec![value.clone()]))));
    let expressions = selector.match_expressions.iter().flatten();
    let expressions = expressions
        .map(|term| Some((term.key.clone(), requirement(&term.operator, term.values.as_deref())?)));
    labels.chain(expressions).collect::<Option<_>>().map(Selector)
}

/// The fewest replicas that leave one over when `minAvailable` is rounded up.
fn least_replicas(min_available: &IntOrString) -> Option<u32> {
    Some(match min_available {
        IntOrString::Int(count) => count.unsigned_abs() + 1,
        IntOrString::String(text) => match text.strip_suffix('%')?.parse().ok()? {
            percent @ ..100_u32 => 100_u32.div_ceil(100 - percent),
            _ => u32::MAX,
        },
    })
}

/// The facts of a PodDisruptionBudget. One without a selector selects no pod.
pub fn disruption_budget(object: &PodDisruptionBudget) -> NamespaceFacts {
    let budget = || {
        let spec = object.spec.as_ref()?;
        let allows_disruption = object.status.as_ref().is_some_and(|status| {
            status.observed_generation >= object.metadata.generation
                && status.disruptions_allowed > 0
        });
        Some(DisruptionBudget {
            name: object.name_any().into(),
            selector: selector(spec.selector.as_ref()?)?,
            allows_disruption,
            least_replicas: spec.min_available.as_ref().and_then(least_replicas).unwrap_or(1),
        })
    };
    NamespaceFacts {
        disruption_budgets: budget().into_iter().collect(),
        ..NamespaceFacts::default()
    }
}

fn room<A: Amount>(status: &ResourceQuotaStatus) -> Allotment<A> {
    let left = |prefix: &str| {
        let name = format!("{prefix}{}", A::RESOURCE);
        let read =
            |list: Option<&BTreeMap<String, Quantity>>| lookup(list, &name)?.0.parse::<A>().ok();
        Some(read(status.hard.as_ref())? - read(status.used.as_ref()).unwrap_or_default())
    };
    Allotment { request: either(left("requests."), left(""), A::min), limit: left("limits.") }
}

/// Joins the facts of a namespace's objects, so that the strictest of each rule holds.
pub fn tightest<'a>(parts: impl Iterator<Item = &'a NamespaceFacts> + Clone) -> NamespaceFacts {
    let ranges = |of: fn(&NamespaceFacts) -> Ranges| {
        parts.clone().map(of).fold(Ranges::default(), tightest_ranges)
    };
    NamespaceFacts {
        frozen: parts.clone().any(|part| part.frozen),
        container_range: ranges(|part| part.container_range),
        pod_range: ranges(|part| part.pod_range),
        container_defaults: parts
            .clone()
            .map(|part| part.container_defaults)
            .fold(Size::default(), Size::union),
        quotas: parts.clone().flat_map(|part| part.quotas.iter().cloned()).collect(),
        disruption_budgets: parts
            .flat_map(|part| part.disruption_budgets.iter().cloned())
            .collect(),
    }
}

fn tightest_ranges(a: Ranges, b: Ranges) -> Ranges {
    fn overlap<A: Amount>(a: Range<A>, b: Range<A>) -> Range<A> {
        Range {
            min: either(a.min, b.min, A::max),
            max: either(a.max, b.max, A::min),
            max_ratio: either(a.max_ratio, b.max_ratio, LimitRatio::min),
        }
    }
    Ranges { cpu: overlap(a.cpu, b.cpu), memory: overlap(a.memory, b.memory) }
}

fn either<T>(a: Option<T>, b: Option<T>, pick: fn(T, T) -> T) -> Option<T> {
    a.into_iter().chain(b).reduce(pick)
}

#[cfg(test)]
mod tests {
    use headroom_model::Bytes;

    use super::*;
    use crate::native::yaml;

    #[test]
    fn the_tightest_of_several_limit_ranges_holds_and_rounds_inwards() {
        let [a, b] = [
            "{type: Container, min: {cpu: 50m}, max: {cpu: '2'}, maxLimitRequestRatio: {cpu: 1500m}}",
            "{type: Container, min: {cpu: 10m}, max: {cpu: '1'}}, {type: Pod, max: {memory: 0.08Gi}}",
        ]
        .map(|items| limit_range(&yaml(&format!("spec: {{limits: [{items}]}}"))));
        let NamespaceFacts { container_range, pod_range, .. } = tightest([&a, &b].into_iter());
        let (min, max) = (Some(Millicores(50)), Some(Millicores(1000)));
        assert_eq!(container_range.cpu, Range { min, max, max_ratio: Some(LimitRatio(1500)) });
        assert_eq!(
            (container_range.memory.max, pod_range.memory.max),
            (None, Some(Bytes(85_899_345)))
        );
    }

    #[test]
    fn an_overdrawn_quota_has_no_room_and_one_for_volumes_covers_no_pod() {
        let status = "status: {hard: {cpu: '1', requests.cpu: '2', limits.memory: 1Gi},
                               used: {cpu: 700m, requests.cpu: 700m, limits.memory: 2Gi}}";
        let quotas =
            |scope| quota(&yaml(&format!("{{spec: {{scopes: [{scope}]}}, {status}}}"))).quotas;
        let Quota { scopes, room } = &quotas("NotTerminating")[0];
        assert_eq!(*scopes, [QuotaScope::Terminating(false)]);
        assert_eq!(room.cpu, Allotment::request_only(Millicores(300)));
        assert_eq!(room.memory, Allotment { request: None, limit: Some(Bytes(0)) });
        assert!(quotas("VolumeAttributesClass").is_empty());
    }

    #[test]
    fn a_budget_needs_enough_replicas_for_one_to_be_evicted() {
        let least = |bound: &str| {
            let object = yaml(&format!("spec: {{selector: {{}}, {bound}}}"));
            disruption_budget(&object).disruption_budgets[0].least_replicas
        };
        let bounds =
            ["minAvailable: 4", "minAvailable: 70%", "minAvailable: 100%", "maxUnavailable: 1"];
        assert_eq!(bounds.map(least), [5, 4, u32::MAX, 1]);
    }

    #[test]
    fn a_budget_allows_nothing_until_its_status_is_of_its_spec() {
        let allows = |observed| {
            let object = yaml(&format!(
                "{{metadata: {{name: pair, generation: 2}}, spec: {{selector: {{}}}},
                  status: {{observedGeneration: {observed}, disruptionsAllowed: 1}}}}"
            ));
            disruption_budget(&object).disruption_budgets[0].allows_disruption
        };
        assert_eq!([1, 2].map(allows), [false, true]);
    }
}
