//! The dashboard's server.
//!
//! `sources` keep a [`State`](state::State) up to date with the cluster. `routes` turn that, or
//! what they read on request, into the pages of `render::html::dashboard`. An open page listens for
//! changes, and then fetches itself again. Every request first passes `access`.

mod access;
mod routes;
mod sources;
mod state;

use std::sync::Arc;

use anyhow::Result;
use axum::middleware;
use tokio::net::TcpListener;

use crate::{cluster::Cluster, view::live::AgentOptions};
use access::Access;
use sources::Sources;

pub(crate) struct Dashboard {
    sources: Arc<Sources>,
    access: Arc<Access>,
    listener: TcpListener,
}

impl Dashboard {
    pub(crate) fn new(
        cluster: Cluster,
        agents: AgentOptions,
        listener: TcpListener,
    ) -> Result<Self> {
        let access = Access::new(listener.local_addr()?)?.into();
        Ok(Self { sources: Sources::new(cluster, agents).into(), access, listener })
    }

    pub(crate) fn url(&self) -> String {
        self.access.url()
    }

    pub(crate) async fn serve(self) -> Result<()> {
        let routes = routes::all().with_state(Arc::clone(&self.sources));
        let routes = routes.layer(middleware::from_fn_with_state(self.access, access::check));
        tokio::select! {
            served = axum::serve(self.listener, routes) => Ok(served?),
            never = self.sources.follow() => match never {},
        }
    }
}
