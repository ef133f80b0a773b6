//! Follows one node's agent, through its restarts and replacements.

use std::{convert::Infallible, pin::pin, time::Duration};

use futures::StreamExt;
use serde::de::IgnoredAny;
use serde_json::Value;
use tokio::{sync::mpsc::Sender, time::sleep};

use super::{board::Update, session::Detail};
use crate::{
    agent::{self, Link, LinkError, pages},
    cluster::Cluster,
};

const RETRY_FAILED: Duration = Duration::from_secs(2);
const RETRY_FORBIDDEN: Duration = Duration::from_mins(1);
const NUMBERS_EVERY: Duration = Duration::from_secs(1);
/// A quiet stream looks like a dead one, so the agent is asked something now and then.
const PING_EVERY: Duration = Duration::from_secs(10);

pub(super) struct Follower {
    pub(super) home: Cluster,
    pub(super) node: String,
    pub(super) detail: Detail,
    pub(super) updates: Sender<Update>,
}

impl Follower {
    pub(super) async fn run(self) {
        loop {
            let Err(error) = self.follow().await;
            let forbidden = matches!(error, LinkError::Forbidden(_));
            self.tell(Update::Link(self.node.clone(), Err(error))).await;
            sleep(if forbidden { RETRY_FORBIDDEN } else { RETRY_FAILED }).await;
        }
    }

    async fn follow(&self) -> Result<Infallible, LinkError> {
        let agents = agent::pods(&self.home, Some(&self.node)).await;
        let agents = agents.map_err(|error| LinkError::refused(&self.home, &error))?;
        let agent = agents.iter().find(|pod| agent::is_running(pod)).ok_or_else(|| {
            LinkError::Failed("no agent runs there; `kubectl headroom doctor` says why".into())
        })?;
        // The stream is opened before the past is read, so that nothing falls between the two.
        let lines = Link::open(&self.home, agent).await?.lines("/events/stream").await?;
        let mut link = Link::open(&self.home, agent).await?;
        for event in link.page::<Vec<Value>>("/events").await? {
            self.pass_on(event).await;
        }
        self.tell(Update::Link(self.node.clone(), Ok(()))).await;

        let stream = async {
            let mut lines = pin!(lines);
            while let Some(line) = lines.next().await {
                let event: Value = serde_json::from_slice(&line).unwrap_or_default();
                if event["kind"] == "missed" {
                    // Starting over reads the latest events again.
                    return LinkError::Failed("events came too fast, and some were missed".into());
                }
                self.pass_on(event).await;
            }
            LinkError::Failed("the agent closed the connection".into())
        };
        tokio::select! {
            error = stream => Err(error),
            error = self.poll(link) => error,
        }
    }

    async fn poll(&self, mut link: Link) -> Result<Infallible, LinkError> {
        let numbers = self.detail == Detail::Numbers;
        let mut ticks = tokio::time::interval(if numbers { NUMBERS_EVERY } else { PING_EVERY });
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
        loop {
            ticks.tick().await;
            if numbers {
                self.tell(Update::Numbers(self.node.clone(), link.page("/containers").await?))
                    .await;
            } else {
                link.page::<IgnoredAny>("/feed").await?;
            }
        }
    }

    async fn pass_on(&self, event: Value) {
        if let Ok(event) = serde_json::from_value::<pages::Event>(event) {
            self.tell(Update::Harm(event)).await;
        }
    }

    async fn tell(&self, update: Update) {
        // The session ends this task as it goes.
        self.updates.send(update).await.ok();
    }
}
