//! An explanation, laid out as `kubectl describe` would.

use std::io;

use headroom_api::status::Recommendation;
use headroom_model::Size;
use serde_json::Value;

use super::{
    Explanation,
    settings::{BUILT_IN, Setting},
};
use crate::{
    listing::recommendations::slot_name,
    outlook::PodOutlook,
    output::{Cell, Output, Placed, Table, Tone},
    workload::label,
};

const INDENT: usize = 2;

pub(super) fn write(all: &Placed<Explanation>, wide: bool, out: &mut Output) -> io::Result<()> {
    let Explanation { standing, recommendations, verdicts, .. } = &all.item;
    let mut head = Table::default();
    head.push(["Workload:".into(), Cell::or_dash(standing.workload.as_ref().map(label))]);
    head.push(["Namespace:", &all.namespace]);
    head.push(["Policy:", &standing.policy]);
    head.push(["Mode:".into(), Cell::or_dash(standing.mode.map(|it| format!("{it:?}")))]);
    head.push(["State:", &format!("{}: {}", standing.state, standing.message)]);
    for problem in &standing.problems {
        let text = format!("{}: {}", problem.reason, problem.message);
        head.push(["Problem:".into(), Tone::Bad.on(text)]);
    }
    out.table(&mut head)?;

    recommendations.iter().try_for_each(|it| recommendation(it, out))?;
    settings(&all.item, wide, out)?;
    pods(verdicts, out)
}

fn heading(text: &str, out: &mut Output) -> io::Result<()> {
    out.line("")?;
    out.line(Tone::Heading.on(text))
}

fn recommendation(it: &Recommendation, out: &mut Output) -> io::Result<()> {
    let name = slot_name(&it.container, it.node_class.as_deref());
    let (grade, confidence) = (&it.grade, it.confidence_percent);
    heading(&format!("Container {name}: grade {grade}, confidence {confidence}%"), out)?;

    let sizes =
        [it.original, it.current, it.next, it.reachable.unwrap_or_default(), it.recommended]
            .map(Size::from);
    let mut table =
        Table::new(["REQUEST/LIMIT", "ORIGINAL", "CURRENT", "NEXT", "REACHABLE", "RECOMMENDED"]);
    table.push(["cpu".to_owned()].into_iter().chain(sizes.map(|it| it.cpu.to_string())));
    table.push(["memory".to_owned()].into_iter().chain(sizes.map(|it| it.memory.to_string())));
    out.table(&mut table.indented(INDENT))?;

    let mut facts = Table::default().indented(INDENT);
    if let Some(size) = it.in_force.filter(|_| !it.raised_for.is_empty()).map(Size::from) {
        facts.push(["In force:", &format!("{size}, raised for {}", it.raised_for.join(" and "))]);
    }
    if let Some(runtime) = &it.runtime {
        facts.push(["Runtime:", runtime]);
    }
    if let Some(memory) = it.memory_use {
        facts.push(["Memory:", &memory.to_string()]);
    }
    for rest in &it.out_of_reach {
        facts.push(["Note:", &rest.to_string()]);
    }
    if it.memory_use.is_some()
        || it.runtime.is_some()
        || !it.raised_for.is_empty()
        || !it.out_of_reach.is_empty()
    {
        out.line("")?;
        out.table(&mut facts)?;
    }

    out.line("")?;
    let mut table = Table::default().indented(INDENT);
    for (resource, steps) in [("cpu", &it.explanation.cpu), ("memory", &it.explanation.memory)] {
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
        explanation.settings.iter().partition(|it| wide || it.layer != BUILT_IN);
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

fn pods(pods: &[PodOutlook], out: &mut Output) -> io::Result<()> {
    heading("Pods", out)?;
    if pods.is_empty() {
        return out.line("  none");
    }
    let mut table = Table::new(["POD", "STATUS", "WHY"]).indented(INDENT);
    for PodOutlook { pod, reason, .. } in pods {
        table.push([pod.into(), reason.cell(), (&reason.message).into()]);
    }
    out.table(&mut table)
}
