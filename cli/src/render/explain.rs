//! An explanation, laid out as `kubectl describe` would.

use std::io;

use headroom_api::status::Recommendation;
use headroom_model::Size;
use serde_json::Value;

use super::{Cell, Output, Table, Tone, recording, rows::pod_status};
use crate::{
    cluster::label,
    view::{
        Located,
        explain::{BUILT_IN, Explanation, Setting},
        preview::PodPreview,
        recording::{Recording, title},
    },
};

const INDENT: usize = 2;

pub(crate) fn write(all: &Located<Explanation>, wide: bool, out: &mut Output) -> io::Result<()> {
    let Explanation { status, recommendations, .. } = &all.item;
    let mut head = Table::default();
    head.push(["Workload:".into(), Cell::or_dash(status.workload.as_ref().map(label))]);
    head.push(["Namespace:", &all.namespace]);
    head.push(["Policy:", &status.policy]);
    head.push(["Mode:".into(), Cell::or_dash(status.mode.map(|mode| format!("{mode:?}")))]);
    head.push(["State:", &format!("{}: {}", status.state, status.message)]);
    if let Some(autoscaler) = &all.item.autoscaler {
        head.push(["HPA:", &autoscaler.to_string()]);
    }
    for problem in &status.problems {
        let text = format!("{}: {}", problem.reason, problem.message);
        head.push(["Problem:".into(), Tone::Bad.on(text)]);
    }
    out.table(&mut head)?;

    recommendations.iter().try_for_each(|advice| recommendation(advice, out))?;
    settings(&all.item, wide, out)?;
    pods(&all.item.pods, out)?;
    recordings(&all.item.recordings, wide, out)
}

fn heading(text: &str, out: &mut Output) -> io::Result<()> {
    out.line("")?;
    out.line(Tone::Heading.on(text))
}

fn recommendation(advice: &Recommendation, out: &mut Output) -> io::Result<()> {
    let name = advice.slot();
    let (grade, confidence) = (&advice.grade, advice.confidence_percent);
    let kind = if advice.init { "Init container" } else { "Container" };
    heading(&format!("{kind} {name}: grade {grade}, confidence {confidence}%"), out)?;

    let sizes = [
        advice.original,
        advice.current,
        advice.next,
        advice.reachable.unwrap_or_default(),
        advice.recommended,
    ]
    .map(Size::from);
    let mut table =
        Table::new(["REQUEST/LIMIT", "ORIGINAL", "CURRENT", "NEXT", "REACHABLE", "RECOMMENDED"]);
    table.push(["cpu".to_owned()].into_iter().chain(sizes.map(|size| size.cpu.to_string())));
    table.push(["memory".to_owned()].into_iter().chain(sizes.map(|size| size.memory.to_string())));
    out.table(&mut table.indented(INDENT))?;

    let mut facts = Table::default().indented(INDENT);
    if let Some(size) = advice.in_force.filter(|_| !advice.raised_for.is_empty()).map(Size::from) {
        facts.push([
            "In force:",
            &format!("{size}, raised for {}", advice.raised_for.join(" and ")),
        ]);
    }
    if let Some(size) = advice.for_template.map(Size::from) {
        facts.push(["For a manifest:", &size.to_string()]);
    }
    if let Some(runtime) = &advice.runtime {
        facts.push(["Runtime:", runtime]);
    }
    if let Some(memory) = advice.memory_use {
        facts.push(["Memory:", &memory.to_string()]);
    }
    for rest in &advice.out_of_reach {
        facts.push(["Note:", &rest.to_string()]);
    }
    if !facts.is_empty() {
        out.line("")?;
        out.table(&mut facts)?;
    }

    out.line("")?;
    let mut table = Table::default().indented(INDENT);
    for (resource, steps) in
        [("cpu", &advice.explanation.cpu), ("memory", &advice.explanation.memory)]
    {
        for step in steps {
            let (value, rule) = step.split_once(": ").unwrap_or(("", step));
            table.push([&format!("{resource} {value}"), rule]);
        }
    }
    out.table(&mut table)
}

fn settings(explanation: &Explanation, wide: bool, out: &mut Output) -> io::Result<()> {
    heading("Settings", out)?;
    if let Some(caveat) = &explanation.settings_caveat {
        out.line(Tone::Warning.on(format!("  {caveat}")))?;
    }
    let (shown, hidden): (Vec<_>, Vec<_>) =
        explanation.settings.iter().partition(|setting| wide || setting.layer != BUILT_IN);
    if !shown.is_empty() {
        let mut table = Table::new(["SETTING", "FROM", "VALUE"]).indented(INDENT);
        for Setting { path, value, layer, object } in shown {
            let from =
                object.as_ref().map_or_else(|| (*layer).into(), |name| format!("{layer}/{name}"));
            let value = match value {
                Value::Null => "-".into(),
                Value::String(text) => text.clone(),
                other => other.to_string(),
            };
            table.push([path, &from, &value]);
        }
        out.table(&mut table)?;
    }
    if !hidden.is_empty() {
        out.line(Tone::Faint.on(format!("  {} are built in; -o wide lists them.", hidden.len())))?;
    }
    Ok(())
}

fn pods(pods: &[PodPreview], out: &mut Output) -> io::Result<()> {
    heading("Pods", out)?;
    if pods.is_empty() {
        return out.line("  none");
    }
    let mut table = Table::new(["POD", "STATUS", "WHY"]).indented(INDENT);
    for PodPreview { pod, reason, .. } in pods {
        table.push([pod.into(), pod_status(reason), (&reason.message).into()]);
    }
    out.table(&mut table)
}

/// Draws the latest recording, or with `wide` all of them.
fn recordings(recordings: &[Recording], wide: bool, out: &mut Output) -> io::Result<()> {
    for (index, one) in recordings.iter().enumerate() {
        let Recording { time, pod, container, .. } = one;
        heading(
            &format!("{} at {time:.0}: container {container} of pod {pod}", title(one.harm)),
            out,
        )?;
        out.line(format!("  {}", one.evidence))?;
        if wide || index == 0 {
            out.table(&mut recording::plots(one).indented(INDENT))?;
        }
        out.table(&mut recording::outcome(one).indented(INDENT))?;
    }
    if !wide && recordings.len() > 1 {
        out.line(Tone::Faint.on("  -o wide draws the earlier recordings too."))?;
    }
    Ok(())
}
