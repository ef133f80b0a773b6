//! A namespace, and the LimitRanges and quotas in it.

use std::collections::BTreeMap;

use headroom_api::FREEZE_ANNOTATION;
use headroom_model::{Allotment, Amount, Size};
use headroom_sizing::facts::{NamespaceFacts, Range, Ranges};
use k8s_openapi::{
    api::core::v1::{self, LimitRange, LimitRangeItem, ResourceQuota, ResourceQuotaStatus},
    apimachinery::pkg::api::resource::Quantity,
};

use super::{is_switched_on, lookup, resources::amount};

/// Each of the objects here gives facts of its own, and [`tightest`] joins them.
pub(crate) fn namespace(namespace: &v1::Namespace) -> NamespaceFacts {
    let frozen = is_switched_on(&namespace.metadata, FREEZE_ANNOTATION);
    NamespaceFacts { frozen, ..NamespaceFacts::default() }
}

pub(crate) fn limit_range(object: &LimitRange) -> NamespaceFacts {
    let ranges = |kind: &str| {
        let items = object.spec.iter().flat_map(|spec| &spec.limits);
        items
            .filter(|item| item.type_ == kind)
            .map(|item| Ranges { cpu: range(item), memory: range(item) })
            .fold(Ranges::default(), tightest_ranges)
    };
    NamespaceFacts {
        container_range: ranges("Container"),
        pod_range: ranges("Pod"),
        ..NamespaceFacts::default()
    }
}

fn range<A: Amount>(item: &LimitRangeItem) -> Range<A> {
    let ratio = lookup(item.max_limit_request_ratio.as_ref(), &A::RESOURCE.to_string());
    // A ratio is written as a quantity, so 1.5 is stored as `1500m`.
    let thousandths =
        ratio.and_then(|Quantity(text)| text.parse::<headroom_model::Millicores>().ok());
    Range {
        min: amount(item.min.as_ref()),
        max: amount(item.max.as_ref()),
        max_ratio: thousandths.map(|ratio| ratio.get() as f64 / 1000.0),
    }
}

/// A quota with scopes covers only some pods, and is left for the API server to enforce.
pub(crate) fn quota(quota: &ResourceQuota) -> NamespaceFacts {
    let scoped = quota.spec.as_ref().is_some_and(|spec| {
        spec.scope_selector.is_some() || spec.scopes.as_ref().is_some_and(|all| !all.is_empty())
    });
    let status = quota.status.as_ref().filter(|_| !scoped);
    let quota_room = status.map(|status| Size { cpu: room(status), memory: room(status) });
    NamespaceFacts { quota_room: quota_room.unwrap_or_default(), ..NamespaceFacts::default() }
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

pub(crate) fn tightest(a: &NamespaceFacts, b: &NamespaceFacts) -> NamespaceFacts {
    fn least<A: Amount>(a: Allotment<A>, b: Allotment<A>) -> Allotment<A> {
        Allotment {
            request: either(a.request, b.request, A::min),
            limit: either(a.limit, b.limit, A::min),
        }
    }
    NamespaceFacts {
        frozen: a.frozen || b.frozen,
        container_range: tightest_ranges(a.container_range, b.container_range),
        pod_range: tightest_ranges(a.pod_range, b.pod_range),
        quota_room: Size {
            cpu: least(a.quota_room.cpu, b.quota_room.cpu),
            memory: least(a.quota_room.memory, b.quota_room.memory),
        },
    }
}

fn tightest_ranges(a: Ranges, b: Ranges) -> Ranges {
    fn overlap<A: Amount>(a: Range<A>, b: Range<A>) -> Range<A> {
        Range {
            min: either(a.min, b.min, A::max),
            max: either(a.max, b.max, A::min),
            max_ratio: either(a.max_ratio, b.max_ratio, f64::min),
        }
    }
    Ranges { cpu: overlap(a.cpu, b.cpu), memory: overlap(a.memory, b.memory) }
}

fn either<T>(a: Option<T>, b: Option<T>, pick: fn(T, T) -> T) -> Option<T> {
    a.into_iter().chain(b).reduce(pick)
}

#[cfg(test)]
mod tests {
    use headroom_model::{Bytes, Millicores};

    use super::*;
    use crate::facts::yaml;

    #[test]
    fn the_tightest_of_several_limit_ranges_holds() {
        let [a, b] = [
            "{type: Container, min: {cpu: 50m}, max: {cpu: '2'}, maxLimitRequestRatio: {cpu: 1500m}}",
            "{type: Container, min: {cpu: 10m}, max: {cpu: '1'}}, {type: Pod, max: {memory: 1Gi}}",
        ]
        .map(|items| limit_range(&yaml(&format!("spec: {{limits: [{items}]}}"))));
        let NamespaceFacts { container_range, pod_range, .. } = tightest(&a, &b);
        let (min, max) = (Some(Millicores(50)), Some(Millicores(1000)));
        assert_eq!(container_range.cpu, Range { min, max, max_ratio: Some(1.5) });
        assert_eq!((container_range.memory.max, pod_range.memory.max), (None, Some(Bytes::gib(1))));
    }

    #[test]
    fn an_overdrawn_quota_has_no_room_and_a_scoped_one_is_not_counted() {
        let status = "status: {hard: {cpu: '1', requests.cpu: '2', limits.memory: 1Gi},
                               used: {cpu: 700m, requests.cpu: 700m, limits.memory: 2Gi}}";
        let room = quota(&yaml(&format!("{{{status}}}"))).quota_room;
        assert_eq!(room.cpu, Allotment::request_only(Millicores(300)));
        assert_eq!(room.memory, Allotment { request: None, limit: Some(Bytes(0)) });
        let scoped = yaml(&format!("{{spec: {{scopes: [Terminating]}}, {status}}}"));
        assert_eq!(quota(&scoped).quota_room, Size::default());
    }
}
