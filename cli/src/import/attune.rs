//! Attune's objects. Headroom's fields have the same names, so the schema does most of the work.

use anyhow::{Result, ensure};
use serde_json::Value;

use super::draft::Draft;

pub(super) const GROUP: &str = "attune.io";

pub(super) const DIFFERENCES: &str = "\
Where Attune's objects leave a field out, Headroom's built-in value counts: margins are smaller, \
there is no maxAllowed, and initialSizing is on.
Rename the annotations attune.io/skip on workloads and attune.io/auto-tune on HPAs to \
headroom.dev/skip and headroom.dev/auto-tune.";

pub(super) fn convert(spec: &Value, draft: &mut Draft) -> Result<()> {
    if !spec.is_null() {
        ensure!(spec.is_object(), "spec must be a mapping");
        draft.spec = spec.clone();
    }
    // There it is the default and says nothing. Here it would say that no JVM runs.
    if let Some(fields) = draft.spec.as_object_mut().filter(|_| spec["runtimeProfile"] == "generic")
    {
        fields.remove("runtimeProfile");
    }
    let headers = draft.spec.pointer_mut("/metricsSource/prometheus/headers");
    if let Some(Value::Object(headers)) = headers {
        let before = headers.len();
        headers.retain(|name, _| !name.eq_ignore_ascii_case("authorization"));
        if headers.len() < before {
            draft.dropped(
                "spec.metricsSource.prometheus.headers.Authorization",
                "a policy is not secret; use bearerTokenSecret",
            );
        }
    }
    for budget in ["maxTotalCpuIncrease", "maxTotalMemoryIncrease"] {
        if !spec["updateStrategy"][budget].is_null() {
            draft.note(format!("{budget} now counts per minute, not per cycle"));
        }
    }
    if spec["paused"] == true {
        draft.note("a paused policy still reverts a change that does harm");
    }
    Ok(())
}
