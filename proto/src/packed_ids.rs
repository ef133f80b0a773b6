//! Sends a pod's UID and a container's ID as bytes, since as text they are half of a summary.

use uuid::Uuid;

use crate::v1::{AgentMessage, Event, Summary, agent_message::Kind};

/// Leaves IDs as text unless unpacking gives them back exactly. A static pod's UID is no UUID.
pub(crate) fn pack(message: &mut AgentMessage) {
    if let Some((pod, container)) = ids(message)
        && let Ok(packed) = hex::decode(pod.replace('-', "") + container)
        && as_text(&packed).is_some_and(|text| text.0 == *pod && text.1 == *container)
    {
        pod.clear();
        container.clear();
        message.packed_ids = packed;
    }
}

pub(crate) fn unpack(message: &mut AgentMessage) {
    if let Some(text) = as_text(&message.packed_ids)
        && let Some((pod, container)) = ids(message)
    {
        (*pod, *container) = text;
    }
}

fn ids(message: &mut AgentMessage) -> Option<(&mut String, &mut String)> {
    match message.kind.as_mut()? {
        Kind::Event(Event { pod_uid, container_id, .. })
        | Kind::Summary(Summary { pod_uid, container_id, .. }) => Some((pod_uid, container_id)),
        _ => None,
    }
}

fn as_text(packed: &[u8]) -> Option<(String, String)> {
    let (&pod, container) = packed.split_first_chunk()?;
    Some((Uuid::from_bytes(pod).to_string(), hex::encode(container)))
}
