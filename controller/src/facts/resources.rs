//! Requests and limits.

pub(super) use headroom_api::native::{amount, capacity, effective_size, lasting_containers, size};
use headroom_model::{Allotment, Amount, Bytes, Millicores, Size};
use serde_json::Value;

/// Sets only the values that change, so that the others keep their spelling and their owner.
pub(crate) fn write_changes(resources: &mut Value, from: &Size, to: &Size) {
    fn set<A: Amount>(resources: &mut Value, from: Allotment<A>, to: Allotment<A>) {
        let values = [("requests", from.request, to.request), ("limits", from.limit, to.limit)];
        for (list, from, to) in values {
            if let Some(amount) = to.filter(|_| to != from) {
                resources[list][A::RESOURCE.to_string()] = amount.to_string().into();
            }
        }
    }
    set::<Millicores>(resources, from.cpu, to.cpu);
    set::<Bytes>(resources, from.memory, to.memory);
}
