//! Lists only the names and versions of one kind. A watch cannot tell how far behind it is, but a
//! list is never behind the moment that it was asked for.

use std::{fmt::Debug, time::Duration};

use foldhash::HashSet;
use headroom_api::native::{self, ObjectKey};
use headroom_sizing::facts::Version;
use kube::{Api, Resource, api::ListParams};
use serde::de::DeserializeOwned;
use tokio::time::sleep;
use tracing::warn;

use crate::{CallError, client::call};

const PAGE: u32 = 500;
const RETRY_AFTER: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Census {
    pub(super) keys: HashSet<ObjectKey>,
    pub(super) newest: Version,
}

impl Census {
    /// Tries until it succeeds.
    pub(super) async fn take<K>(api: Api<K>, fields: Option<String>) -> Self
    where
        K: Resource + Clone + Debug + DeserializeOwned,
    {
        let params = ListParams { field_selector: fields, ..ListParams::default() }.limit(PAGE);
        loop {
            match Self::try_to_take(&api, params.clone()).await {
                Ok(census) => return census,
                Err(error) => warn!(%error, kind = api.resource_url(), "cannot catch up yet"),
            }
            sleep(RETRY_AFTER).await;
        }
    }

    async fn try_to_take<K>(api: &Api<K>, mut params: ListParams) -> Result<Self, CallError>
    where
        K: Resource + Clone + Debug + DeserializeOwned,
    {
        let mut census = Self::default();
        loop {
            let page = call::with_deadline(api.list_metadata(&params)).await?;
            for object in &page.items {
                census.keys.insert(ObjectKey::of(object));
                census.newest = census.newest.max(native::version(object));
            }
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(census);
            }
        }
    }
}
