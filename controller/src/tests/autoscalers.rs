//! From autoscalers on the API server to a workload's facts.

use headroom_api::native::ObjectKey;
use headroom_model::Resource;
use headroom_sizing::facts::{Position, Scaling, WorkloadFacts, WorkloadKind};
use k8s_openapi::{
    api::autoscaling::v2::HorizontalPodAutoscaler,
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Api,
    api::{DynamicObject, Patch, PatchParams, PostParams},
};
use serde_json::json;

use super::{eventually, soon, stage::Stage};
use crate::{
    index::Index,
    sources::tests::autoscaler_definition,
    tests::yaml,
    watch::{Watches, vertical_autoscalers},
};

const TARGET: &str = "{apiVersion: apps/v1, kind: Deployment, name: web}";

#[tokio::test]
#[ignore = "needs an API server"]
async fn an_hpa_with_the_default_metric_and_a_vpa_installed_later_reach_the_facts() {
    let stage = Stage::new().await;
    stage.managed_pod().await;
    let key = ObjectKey { namespace: stage.name.as_str().into(), name: "web".into() };
    let id = key.workload(WorkloadKind::Deployment);
    let mut watches = Watches::start(&stage.client, &stage.name, &<_>::default());
    let mut index = Index::new(34, false, &[]);
    let mut facts_when = async |holds: fn(&WorkloadFacts) -> bool| loop {
        match index.coverage(&id) {
            Some(coverage) if watches.is_listed() && holds(&coverage.facts) => {
                break coverage.facts;
            }
            _ => drop(watches.next().await.map(|change| index.apply(change))),
        }
    };

    let spec = format!("{{scaleTargetRef: {TARGET}, maxReplicas: 3}}");
    stage
        .create::<HorizontalPodAutoscaler>(&format!("{{metadata: {{name: h}}, spec: {spec}}}"))
        .await;
    let at_zero = Scaling {
        resource: Resource::Cpu,
        container: None,
        target_percent: 80,
        usage: None,
        position: Position::AtMin,
    };
    assert_eq!(soon(facts_when(|facts| !facts.scaling.is_empty())).await.scaling, [at_zero]);

    let (resource, params) = (vertical_autoscalers(), PatchParams::apply("tests").force());
    let name = format!("{}.{}", resource.plural, resource.group);
    let definitions = stage.all::<CustomResourceDefinition>();
    definitions.patch(&name, &params, &Patch::Apply(autoscaler_definition())).await.unwrap();
    let vertical = Api::namespaced_with(stage.client.clone(), &stage.name, &resource);
    let spec = json!({"spec": {"targetRef": yaml::<serde_json::Value>(TARGET)}});
    let vpa = DynamicObject::new("rival", &resource).data(spec);
    eventually("its kind", async || vertical.create(&PostParams::default(), &vpa).await.ok()).await;
    assert_eq!(
        soon(facts_when(|facts| facts.conflicting_vpa.is_some())).await.conflicting_vpa.unwrap(),
        "rival"
    );
}
