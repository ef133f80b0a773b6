//! Listing objects, so that one that cannot be read does not hide the rest.

use headroom_api::{SizingPolicy, WorkloadSizing};
use kube::{
    Api, Resource,
    api::{ApiResource, DynamicObject, ListParams},
    core::{NamespaceResourceScope, Request},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::{Cluster, RequestError};

const PAGE: u32 = 500;

#[derive(Deserialize)]
struct Page {
    #[serde(default)]
    metadata: kube::core::ListMeta,
    items: Option<Vec<Value>>,
}

impl Cluster {
    /// In the namespace of the command line, or in all.
    pub(crate) fn api<K>(&self) -> Api<K>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
    {
        match &self.namespace {
            Some(namespace) => Api::namespaced(self.client.clone(), namespace),
            None => Api::all(self.client.clone()),
        }
    }

    /// The same, for a kind that has no type here.
    pub(crate) fn dynamic(&self, kind: &ApiResource) -> Api<DynamicObject> {
        match &self.namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, kind),
            None => Api::all_with(self.client.clone(), kind),
        }
    }

    pub(crate) async fn policies(&self) -> Result<Vec<SizingPolicy>, RequestError> {
        self.list(&self.api(), ListParams::default()).await
    }

    pub(crate) async fn sizings(&self) -> Result<Vec<WorkloadSizing>, RequestError> {
        self.list(&self.api(), ListParams::default()).await
    }

    /// In pages, by namespace and name. An object that cannot be read is reported and left out.
    pub(crate) async fn list<K: Resource + DeserializeOwned>(
        &self,
        api: &Api<K>,
        parameters: ListParams,
    ) -> Result<Vec<K>, RequestError> {
        let url = api.resource_url();
        let plural = url.rsplit('/').next().unwrap_or_default();
        let group = url.strip_prefix("/apis/").and_then(|it| it.split('/').next()).unwrap_or("v1");
        let (mut parameters, mut objects) = (parameters.limit(PAGE), Vec::<K>::new());
        loop {
            let page = self.ask(async {
                let request = Request::new(url).list(&parameters);
                self.client.request::<Page>(request.map_err(kube::Error::BuildRequest)?).await
            });
            let page = page.await.map_err(|error| error.of_list(plural, group))?;
            objects.extend(page.items.iter().flatten().filter_map(|it| self.readable(plural, it)));
            parameters.continue_token = page.metadata.continue_.filter(|it| !it.is_empty());
            if parameters.continue_token.is_none() {
                break;
            }
        }
        objects.sort_by_cached_key(|it| (it.meta().namespace.clone(), it.meta().name.clone()));
        Ok(objects)
    }

    pub(crate) fn readable<K: DeserializeOwned>(&self, plural: &str, raw: &Value) -> Option<K> {
        let report = |cause| {
            let [namespace, name] =
                ["namespace", "name"].map(|it| raw["metadata"][it].as_str().unwrap_or_default());
            self.fail(format_args!(
                "cannot read {plural} {namespace}/{name}, so it is left out: {cause}; repair it, \
                 or upgrade this plugin"
            ));
        };
        K::deserialize(raw).map_err(report).ok()
    }
}
