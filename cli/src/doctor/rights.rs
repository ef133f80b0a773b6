//! What the API server lets the controller do, and the user.

use futures::{StreamExt, TryStreamExt, stream};
use headroom_api::{names::CONTROLLER, status::Right};
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec, SubjectAccessReview,
    SubjectAccessReviewSpec,
};
use kube::{Api, api::PostParams};

use super::{
    AT_ONCE, INSTALL_AGAIN,
    controller::Deployed,
    finding::{Check, Outcome, grouped, some_of},
};
use crate::cluster::{Cluster, RequestError};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Everywhere,
    /// Headroom's own namespace.
    Home,
    /// The namespace of the command line, or all.
    Chosen,
}
use Place::{Chosen, Everywhere, Home};

/// Verbs and resources as `kubectl auth can-i` spells them, with `=NAME` for one object.
type Needs = [(Place, &'static str, &'static str)];

const TO_RECOMMEND: &Needs = &[
    (Everywhere, "list watch", "pods nodes namespaces limitranges resourcequotas"),
    (
        Everywhere,
        "list watch",
        "deployments.apps statefulsets.apps daemonsets.apps replicasets.apps",
    ),
    (Everywhere, "list watch", "replicationcontrollers jobs.batch cronjobs.batch"),
    (Everywhere, "list watch", "horizontalpodautoscalers.autoscaling sizingpolicies.headroom.dev"),
    (Everywhere, "list watch", "sizingdefaults.headroom.dev clustersizingdefaults.headroom.dev"),
    (Everywhere, "list watch", "verticalpodautoscalers.autoscaling.k8s.io"),
    (Everywhere, "list watch", "poddisruptionbudgets.policy"),
    (Everywhere, "list", "services"),
    (Everywhere, "list watch create update delete", "workloadsizings.headroom.dev"),
    (Everywhere, "update", "workloadsizings.headroom.dev/status"),
    (Everywhere, "patch", "sizingpolicies.headroom.dev/status"),
    (Everywhere, "create", "events tokenreviews.authentication.k8s.io"),
    (Home, "get update", "leases.coordination.k8s.io=headroom-controller configmaps=headroom-ca"),
    (Home, "create", "leases.coordination.k8s.io configmaps endpointslices.discovery.k8s.io"),
    (Home, "list watch", "configmaps=headroom-pause"),
    (Home, "patch", "endpointslices.discovery.k8s.io=headroom-feed"),
];

const TO_RESIZE: &Needs =
    &[(Everywhere, "get patch", "pods"), (Everywhere, "patch", "pods/resize")];

const fn to_use(right: Right) -> &'static Needs {
    match right {
        Right::Eviction => &[(Everywhere, "create", "pods/eviction")],
        Right::HpaTuning => &[(Everywhere, "patch", "horizontalpodautoscalers.autoscaling")],
        Right::TemplatePersistence => {
            &[(Everywhere, "get patch", "deployments.apps statefulsets.apps")]
        }
    }
}

const TO_KEEP_ITS_CA: &Needs =
    &[(Home, "create", "secrets"), (Home, "get update", "secrets=headroom-ca")];

const TO_SERVE_WEBHOOKS: &Needs = &[
    (
        Everywhere,
        "get list watch patch",
        "mutatingwebhookconfigurations.admissionregistration.k8s.io=headroom",
    ),
    (Everywhere, "patch", "validatingwebhookconfigurations.admissionregistration.k8s.io=headroom"),
];

const COMMANDS: [(&str, &Needs); 8] = [
    (
        "status and explain",
        &[(Chosen, "list", "sizingpolicies.headroom.dev workloadsizings.headroom.dev")],
    ),
    ("top and events", &[(Chosen, "list watch", "pods events")]),
    ("live data in top", &[(Home, "list", "pods"), (Home, "get create", "pods/portforward")]),
    ("promote and revert", &[(Chosen, "patch", "workloadsizings.headroom.dev")]),
    ("pause policy", &[(Chosen, "get patch", "sizingpolicies.headroom.dev")]),
    ("pause namespace", &[(Chosen, "get patch", "namespaces")]),
    ("pause cluster", &[(Home, "create delete", "configmaps")]),
    (
        "restore",
        &[
            (Everywhere, "list create delete", "clustersizingdefaults.headroom.dev"),
            (Everywhere, "list", "pods"),
        ],
    ),
];

pub(super) async fn of_controller(
    check: &mut Check,
    home: &Cluster,
    deployed: Option<&Deployed>,
) -> Outcome {
    let Some(deployed) = deployed else {
        check.unchecked(
            "what the controller needs depends on its Deployment",
            "see `controller` above",
        );
        return Ok(());
    };
    let namespace = home.namespace.as_deref().unwrap_or_default();
    let accounts = "system:serviceaccounts";
    let spec = SubjectAccessReviewSpec {
        user: Some(format!("system:serviceaccount:{namespace}:{CONTROLLER}")),
        groups: Some(vec![
            accounts.into(),
            format!("{accounts}:{namespace}"),
            "system:authenticated".into(),
        ]),
        ..SubjectAccessReviewSpec::default()
    };
    let reviews = Api::<SubjectAccessReview>::all(home.client.clone());
    let needs = [
        Some(TO_RECOMMEND),
        deployed.changes_pods().then_some(TO_RESIZE),
        deployed.makes_its_own_ca().then_some(TO_KEEP_ITS_CA),
        deployed.has_webhook().then_some(TO_SERVE_WEBHOOKS),
    ];
    let optional = Right::ALL.into_iter().filter(|&right| deployed.has(right)).map(to_use);
    let needs: Vec<_> = needs.into_iter().flatten().chain(optional).flatten().copied().collect();
    let missing = refused(&needs, (home, home), async |resource_attributes| {
        let spec = SubjectAccessReviewSpec { resource_attributes, ..spec.clone() };
        let review = SubjectAccessReview { spec, ..<_>::default() };
        let answer = home.ask(reviews.create(&PostParams::default(), &review)).await?;
        Ok(answer.status.is_some_and(|it| it.allowed))
    });
    let missing = missing.await?;
    if !missing.is_empty() {
        check.fault(format_args!("the controller may not {}", some_of(&missing)), INSTALL_AGAIN);
    }
    let purpose = if deployed.changes_pods() { "resize pods" } else { "recommend, as installed" };
    check.otherwise(format_args!("the controller has the rights to {purpose}"));
    Ok(())
}

pub(super) async fn of_user(check: &mut Check, cluster: &Cluster, home: &Cluster) -> Outcome {
    let reviews = Api::<SelfSubjectAccessReview>::all(cluster.client.clone());
    let may = async |resource_attributes| {
        let spec = SelfSubjectAccessReviewSpec { resource_attributes, ..<_>::default() };
        let review = SelfSubjectAccessReview { spec, ..<_>::default() };
        let answer = cluster.ask(reviews.create(&PostParams::default(), &review)).await?;
        Ok(answer.status.is_some_and(|it| it.allowed))
    };
    for (command, needs) in COMMANDS {
        let missing = refused(needs, (cluster, home), may).await?;
        if !missing.is_empty() {
            let fix = format!("if you need it, ask for the right to {}", missing.join(", "));
            check.warning(format_args!("you cannot use {command}"), fix);
        }
    }
    check.otherwise(format_args!("you may watch and steer Headroom {}", cluster.whereabouts()));
    Ok(())
}

/// The needs that are not met, in words.
async fn refused(
    needs: &Needs,
    (chosen, home): (&Cluster, &Cluster),
    may: impl AsyncFn(Option<ResourceAttributes>) -> Result<bool, RequestError>,
) -> Result<Vec<String>, RequestError> {
    let answers = stream::iter(one_by_one(needs)).map(async |(place, verb, resource)| {
        let namespace = match place {
            Everywhere => None,
            Home => home.namespace.clone(),
            Chosen => chosen.namespace.clone(),
        };
        let within = namespace.as_ref().map(|it| format!(" in {it}")).unwrap_or_default();
        let allowed = may(Some(attributes(verb, resource, namespace))).await?;
        Ok((!allowed).then(|| (verb, format!("{}{within}", resource.replace('=', " ")))))
    });
    let answers: Vec<_> = answers.buffered(AT_ONCE).try_collect().await?;
    let by_resource = grouped(answers.into_iter().flatten());
    Ok(by_resource
        .map(|(verbs, resource)| format!("{} {resource}", verbs.replace(", ", "/")))
        .collect())
}

fn one_by_one(needs: &Needs) -> impl Iterator<Item = (Place, &'static str, &'static str)> {
    needs.iter().flat_map(|&(place, verbs, resources)| {
        let pairs = move |resource| verbs.split(' ').map(move |verb| (place, verb, resource));
        resources.split(' ').flat_map(pairs)
    })
}

fn attributes(verb: &str, resource: &str, namespace: Option<String>) -> ResourceAttributes {
    fn split(text: &str, at: char) -> (&str, Option<String>) {
        text.split_once(at).map_or((text, None), |(head, tail)| (head, Some(tail.into())))
    }
    let (resource, name) = split(resource, '=');
    let (resource, subresource) = split(resource, '/');
    let (resource, group) = split(resource, '.');
    let (verb, resource) = (Some(verb.into()), Some(resource.into()));
    ResourceAttributes { verb, resource, group, subresource, name, namespace, ..<_>::default() }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use k8s_openapi::api::rbac::v1::PolicyRule;
    use serde_json::Value;

    use super::*;

    #[test]
    fn the_rights_that_are_checked_are_those_that_the_default_install_grants() {
        let install: Vec<Value> =
            serde_saphyr::from_multiple(include_str!("../../../daemonset.yaml")).unwrap();
        let roles = install.iter().filter(|it| it["metadata"]["name"] == CONTROLLER);
        let mut granted = BTreeSet::new();
        for rule in roles.filter_map(|it| it["rules"].as_array()).flatten() {
            let rule: PolicyRule = serde_json::from_value(rule.clone()).unwrap();
            let group = rule.api_groups.unwrap().pop().filter(|it| !it.is_empty());
            let name = rule.resource_names.and_then(|mut names| names.pop());
            for resource in rule.resources.unwrap() {
                let right =
                    |verb: &String| (verb.clone(), group.clone(), resource.clone(), name.clone());
                granted.extend(rule.verbs.iter().map(right));
            }
        }

        let needs = [TO_RECOMMEND, TO_RESIZE, TO_KEEP_ITS_CA, TO_SERVE_WEBHOOKS].concat();
        let checked = one_by_one(&needs).map(|(_, verb, resource)| {
            let it = attributes(verb, resource, None);
            let path: Vec<_> = it.resource.into_iter().chain(it.subresource).collect();
            (verb.to_owned(), it.group, path.join("/"), it.name)
        });
        assert_eq!(checked.collect::<BTreeSet<_>>(), granted);
    }
}
