//! From a manifest's text to its values, taking what kubectl takes.

use std::ops::Range;

use anyhow::{Result, anyhow};
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, Error, UserMessageFormatter};

use super::dialect;
use crate::problem::{Problem, problem};

const DEEPEST: usize = 100;
/// What aliases may add to a file. They can double it with every line.
const ALIASED_VALUES: usize = 1_000_000;
const ALIASED_BYTES: usize = 64 << 20;
const LONGEST_CAUSE: usize = 200;

/// Parses the documents that are not empty.
pub(super) fn parse(text: &str) -> Result<Vec<Value>> {
    let mut documents = match json_objects(text) {
        Some(objects) => {
            let values = objects.into_iter().map(|range| serde_json::from_str(&text[range]));
            values.collect::<Result<_, _>>()?
        }
        None => yaml(text)
            .or_else(|_| yaml(&dialect::with_overflows_quoted(&dialect::standard(text))))
            .map_err(|error| explain(&error, text))?,
    };
    documents.retain(|document| !document.is_null());
    documents.iter_mut().for_each(name_items);
    Ok(documents)
}

/// Finds each object, if the text is JSON. Several in a row, as jq prints them, are not YAML.
pub(super) fn json_objects(text: &str) -> Option<Vec<Range<usize>>> {
    text.trim_start().strip_prefix('{')?;
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let (mut objects, mut start) = (Vec::new(), 0);
    while let Some(object) = stream.next() {
        object.ok()?;
        objects.push(start..stream.byte_offset());
        start = stream.byte_offset();
    }
    Some(objects)
}

fn yaml(text: &str) -> Result<Vec<Value>, Box<Error>> {
    let options = serde_saphyr::options! {
        // The lines around a fault may be a Secret's.
        with_snippet: false,
        emit_comments: false,
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        ignore_binary_tag_for_string: true,
        // The defaults suit one small file. Here the file's size bounds all but its aliases.
        budget: serde_saphyr::budget! {
            max_documents: usize::MAX,
            max_events: usize::MAX,
            max_nodes: usize::MAX,
            max_anchors: usize::MAX,
            max_aliases: usize::MAX,
            max_merge_keys: usize::MAX,
            enforce_alias_anchor_ratio: false,
            max_depth: DEEPEST,
            max_total_scalar_bytes: text.len() + ALIASED_BYTES,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: ALIASED_VALUES },
    };
    Ok(serde_saphyr::from_multiple_with_options(text, options)?)
}

/// Gives the items of a list such as `DeploymentList` their kind, which the API server leaves out.
fn name_items(document: &mut Value) {
    let kind = document["kind"].as_str().and_then(|kind| kind.strip_suffix("List"));
    let Some(kind) = kind.filter(|kind| !kind.is_empty()).map(Value::from) else { return };
    let items = document.get_mut("items").and_then(Value::as_array_mut);
    for item in items.into_iter().flatten().filter_map(Value::as_object_mut) {
        item.entry("kind").or_insert_with(|| kind.clone());
    }
}

fn explain(error: &Error, text: &str) -> anyhow::Error {
    let is_limit = error.budget_breach().is_some()
        || matches!(error.original_error(), Error::AliasReplayLimitExceeded { .. });
    let line = error.location().map_or(0, |location| location.line() as usize);
    if is_limit {
        return problem!(
            "by line {line} it nests over {DEEPEST} deep, or its aliases stand for over a million \
             values or 64 MiB",
            "split it, or write them out"
        )
        .into();
    }
    if let Some(line) = template_line(text, line) {
        let cause = format!(
            "line {line} is a template ({{{{ ... }}}}), which is not YAML until it is rendered"
        );
        let fix = "pass the output of `helm template`, and keep sizes in the chart's values";
        return Problem::new(cause, fix).into();
    }
    let cause = error.render_with_formatter(&UserMessageFormatter);
    match cause.char_indices().nth(LONGEST_CAUSE) {
        Some((end, _)) => anyhow!("line {line} is not valid YAML: {}...", &cause[..end]),
        None => anyhow!("it is not valid YAML: {cause}"),
    }
}

/// Finds a template's braces near the line that failed. Those inside quotes or a comment are only
/// text, and so are those that the parser got well past, as in an alert's description.
fn template_line(text: &str, failed_line: usize) -> Option<usize> {
    let is_template = |line: &str| {
        line.split_once("{{").is_some_and(|(before, _)| !before.contains(['"', '\'', '#']))
    };
    let mut near = (1..).zip(text.lines()).skip(failed_line.saturating_sub(3)).take(4);
    near.find(|(_, line)| is_template(line)).map(|(number, _)| number)
}
