//! A VerticalPodAutoscaler's target requests.

use headroom_api::SourceProblem;
use headroom_model::{Allotment, Amount, Size};
use kube::{
    Api, Client, ResourceExt,
    api::{DynamicObject, ListParams},
};
use serde_json::Value;

use super::{Found, NoData, Subscription, Targets};
use crate::{client::call::with_deadline, watch::vertical_autoscalers};

pub(super) async fn read(
    client: &Client,
    subscription: &Subscription,
    name: Option<&str>,
) -> Result<Found, NoData> {
    let namespace = subscription.id.namespace.as_str();
    let api =
        Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &vertical_autoscalers());
    match with_deadline(api.list(&ListParams::default().match_any())).await {
        Ok(list) => choose(&list.items, subscription, name),
        Err(error) if error.is_not_found() => Err(NoData(
            SourceProblem::NotFound,
            "the cluster has no VerticalPodAutoscalers; install them, or remove metricsSource.vpa"
                .into(),
        )),
        Err(error) => Err(NoData(
            SourceProblem::Unreachable,
            format!("cannot list VerticalPodAutoscalers: {error}"),
        )),
    }
}

/// Picks a VPA that targets this workload. Another's containers may have the same names.
pub(super) fn choose(
    autoscalers: &[DynamicObject],
    Subscription { id, .. }: &Subscription,
    name: Option<&str>,
) -> Result<Found, NoData> {
    let fits = |autoscaler: &&DynamicObject| {
        let target = &autoscaler.data["spec"]["targetRef"];
        target["kind"] == id.kind.name()
            && target["name"] == *id.name
            && name.is_none_or(|name| autoscaler.name_any() == name)
    };
    let Some(autoscaler) = autoscalers.iter().filter(fits).min_by_key(|vpa| vpa.name_any()) else {
        let named = name.map(|name| format!(" named {name}")).unwrap_or_default();
        let message = format!("no VerticalPodAutoscaler{named} targets {id}; check its targetRef");
        return Err(NoData(SourceProblem::NotFound, message));
    };
    let title = format!("VerticalPodAutoscaler {}", autoscaler.name_any());
    let targets = targets(&autoscaler.data["status"]["recommendation"]);
    if targets.is_empty() {
        let message = format!("{title} has no target yet; check that its recommender runs");
        return Err(NoData(SourceProblem::Empty, message));
    }
    Ok(Found { message: format!("following {title}"), targets, ..Found::default() })
}

fn targets(recommendation: &Value) -> Targets {
    let containers = recommendation["containerRecommendations"].as_array().into_iter().flatten();
    let targets = containers.filter_map(|container| {
        let target = &container["target"];
        let size = Size { cpu: request(&target["cpu"]), memory: request(&target["memory"]) };
        let name = container["containerName"].as_str()?;
        (size != Size::default()).then(|| (name.into(), size))
    });
    targets.collect()
}

fn request<A: Amount>(quantity: &Value) -> Allotment<A> {
    let text = quantity.as_str().map_or_else(|| quantity.to_string(), Into::into);
    Allotment { request: text.parse().ok().filter(|amount| *amount != A::default()), limit: None }
}
