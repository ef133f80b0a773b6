//! Follows one node's agent, through its restarts and replacements.

use std::{convert::Infallible, pin::pin, time::Duration};

use futures::StreamExt;
use serde::de::IgnoredAny;
use serde_json::Value;
use tokio::{sync::mpsc::Sender, time::sleep};

use super::{Detail, Update};
use crate::{
    cluster::{
        Cluster,
        agent::{self, AgentConnection, pages},
    },
    problem::Problem,
};

const RETRY_FAILED: Duration = Duration::from_secs(2);
const RETRY_FORBIDDEN: Duration = Duration::from_mins(1);
const NUMBERS_EVERY: Duration = Duration::from_secs(1);
/// A quiet stream looks like a dead one, so the agent is asked something now and then.
const PING_EVERY: Duration = Duration::from_secs(10);

pub(crate) struct AgentWatcher {
    pub(crate) home: Cluster,
    pub(crate) node: String,
    pub(crate) detail: Detail,
    pub(crate) updates: Sender<Update>,
}

impl AgentWatcher {
    pub(crate) async fn run(self) {
        loop {
            let Err(error) = self.follow().await;
            let forbidden = error.is_forbidden();
            self.tell(Update::Connection(self.node.clone(), Err(error))).await;
            sleep(if forbidden { RETRY_FORBIDDEN } else { RETRY_FAILED }).await;
        }
    }

    async fn follow(&self) -> Result<Infallible, Problem> {
        let agents = agent::pods(&self.home, Some(&self.node)).await;
        let agents = agents.map_err(|error| agent::name_rights(&self.home, error))?;
        let agent = agents.iter().find(|pod| agent::is_running(pod)).ok_or_else(|| {
            Problem::new("no agent runs there", "`kubectl headroom doctor` says why")
        })?;
        // The stream is opened before the past is read, so that nothing falls between the two.
        let lines = AgentConnection::open(&self.home, agent).await?.lines("/events/stream").await?;
        let mut connection = AgentConnection::open(&self.home, agent).await?;
        for event in connection.page::<Vec<Value>>("/events").await? {
            self.pass_on(event).await;
        }
        self.tell(Update::Connection(self.node.clone(), Ok(()))).await;

        let stream = async {
            let mut lines = pin!(lines);
            while let Some(line) = lines.next().await {
                let event: Value = serde_json::from_slice(&line).unwrap_or_default();
                if event["kind"] == "missed" {
                    // Starting over reads the latest events again.
                    return Problem::without_fix("events came too fast, and some were missed");
                }
                self.pass_on(event).await;
            }
            Problem::without_fix("the agent closed the connection")
        };
        tokio::select! {
            error = stream => Err(error),
            error = self.poll(connection) => error,
        }
    }

    async fn poll(&self, mut connection: AgentConnection) -> Result<Infallible, Problem> {
        let numbers = self.detail == Detail::Numbers;
        let mut ticks = tokio::time::interval(if numbers { NUMBERS_EVERY } else { PING_EVERY });
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
        loop {
            ticks.tick().await;
            if numbers {
                let containers = connection.page("/containers").await?;
                self.tell(Update::Numbers(self.node.clone(), containers)).await;
            } else {
                connection.page::<IgnoredAny>("/feed").await?;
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
