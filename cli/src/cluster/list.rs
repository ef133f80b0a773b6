//! Reads objects of any kind. In a list, one that cannot be read does not hide the rest.

use std::{collections::BTreeMap, fmt::Debug};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{OwnerReference, Time};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{ApiResource, DynamicObject, ListParams, ObjectMeta},
    core::{ClusterResourceScope, NamespaceResourceScope, Request},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::{Cluster, error::not_served};
use crate::problem::{Problem, problem};

const PAGE: u32 = 500;

/// What kube asks of a type to send, receive and cache it.
pub(crate) trait Data: Clone + Debug + DeserializeOwned + Send + Sync + 'static {}
impl<T: Clone + Debug + DeserializeOwned + Send + Sync + 'static> Data for T {}

/// A typed Kubernetes object, namespaced or not.
pub(crate) trait Object: Resource<DynamicType = (), Scope: ObjectScope> + Data {}
impl<K: Resource<DynamicType = (), Scope: ObjectScope> + Data> Object for K {}

/// Lets one method serve namespaced and cluster-wide kinds, which kube keeps apart by type.
pub(crate) trait ObjectScope {
    fn api<K: Resource<DynamicType = (), Scope = Self>>(client: Client, _: &str) -> Api<K> {
        Api::all(client)
    }
}

impl ObjectScope for ClusterResourceScope {}

impl ObjectScope for NamespaceResourceScope {
    fn api<K: Resource<DynamicType = (), Scope = Self>>(client: Client, namespace: &str) -> Api<K> {
        Api::namespaced(client, namespace)
    }
}

#[derive(Deserialize)]
struct Page<T> {
    #[serde(default)]
    metadata: kube::core::ListMeta,
    items: Option<Vec<T>>,
}

/// An object's metadata without its `managedFields`, which take longer to parse than all the rest.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct LeanMeta {
    name: Option<String>,
    namespace: Option<String>,
    uid: Option<String>,
    labels: Option<BTreeMap<String, String>>,
    annotations: Option<BTreeMap<String, String>>,
    owner_references: Option<Vec<OwnerReference>>,
    deletion_timestamp: Option<Time>,
}

impl From<LeanMeta> for ObjectMeta {
    fn from(lean: LeanMeta) -> Self {
        Self {
            name: lean.name,
            namespace: lean.namespace,
            uid: lean.uid,
            labels: lean.labels,
            annotations: lean.annotations,
            owner_references: lean.owner_references,
            deletion_timestamp: lean.deletion_timestamp,
            ..Self::default()
        }
    }
}

impl Cluster {
    /// The API of a kind, within the cluster's namespace if both have one.
    pub(crate) fn api<K: Object>(&self) -> Api<K> {
        match &self.namespace {
            Some(namespace) => K::Scope::api(self.client.clone(), namespace),
            None => Api::all(self.client.clone()),
        }
    }

    /// The API of a namespaced kind that has no type here.
    pub(crate) fn dynamic(&self, kind: &ApiResource) -> Api<DynamicObject> {
        match &self.namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, kind),
            None => Api::all_with(self.client.clone(), kind),
        }
    }

    pub(crate) async fn get<K: Object>(&self, name: &str) -> Result<K, Problem> {
        self.request(self.api().get(name)).await
    }

    pub(crate) async fn list<K: Object>(&self) -> Result<Vec<K>, Problem> {
        self.list_matching(ListParams::default()).await
    }

    pub(crate) async fn list_matching<K: Object>(
        &self,
        selectors: ListParams,
    ) -> Result<Vec<K>, Problem> {
        self.list_url(self.api::<K>().resource_url(), selectors).await
    }

    pub(crate) async fn list_dynamic(
        &self,
        kind: &ApiResource,
    ) -> Result<Vec<DynamicObject>, Problem> {
        self.list_url(self.dynamic(kind).resource_url(), ListParams::default()).await
    }

    /// Passes each object of a kind to `take`, as a type with only some of its fields. Nothing is
    /// kept, so this suits the kinds of which a cluster has very many.
    pub(crate) async fn visit<K: Object, T: DeserializeOwned>(
        &self,
        selectors: ListParams,
        take: impl FnMut(T),
    ) -> Result<(), Problem> {
        self.visit_url(self.api::<K>().resource_url(), selectors, take).await
    }

    /// Reads every page, and sorts by namespace and name. An unreadable object is reported.
    async fn list_url<K: Resource + DeserializeOwned>(
        &self,
        url: &str,
        selectors: ListParams,
    ) -> Result<Vec<K>, Problem> {
        let mut objects = Vec::<K>::new();
        let take = |raw: Value| objects.extend(self.readable(plural(url), &raw));
        self.visit_url(url, selectors, take).await?;
        objects.sort_by_cached_key(|object| (object.namespace(), object.name_any()));
        Ok(objects)
    }

    async fn visit_url<T: DeserializeOwned>(
        &self,
        url: &str,
        selectors: ListParams,
        mut take: impl FnMut(T),
    ) -> Result<(), Problem> {
        let group =
            url.strip_prefix("/apis/").and_then(|rest| rest.split('/').next()).unwrap_or("v1");
        let mut parameters = selectors.limit(PAGE);
        loop {
            let page = self.request(async {
                let request = Request::new(url).list(&parameters);
                self.client.request::<Page<T>>(request.map_err(kube::Error::BuildRequest)?).await
            });
            let page = match page.await {
                Err(error) if error.is_not_found() => return Err(not_served(plural(url), group)),
                page => page?,
            };
            page.items.into_iter().flatten().for_each(&mut take);
            parameters.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if parameters.continue_token.is_none() {
                return Ok(());
            }
        }
    }

    fn readable<K: DeserializeOwned>(&self, plural: &str, raw: &Value) -> Option<K> {
        let [namespace, name] =
            ["namespace", "name"].map(|key| raw["metadata"][key].as_str().unwrap_or_default());
        let report = |cause| {
            self.fail(problem!(
                "cannot read {plural} {namespace}/{name}, so it is left out: {cause}",
                "repair it, or upgrade this plugin"
            ))
        };
        K::deserialize(raw).map_err(report).ok()
    }
}

fn plural(url: &str) -> &str {
    url.rsplit('/').next().unwrap_or_default()
}
