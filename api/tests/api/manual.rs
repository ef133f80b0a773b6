//! The built-in values that the manual gives are the real ones.

use std::collections::BTreeMap;

use headroom_api::Layer;
use headroom_testkit::cluster::yaml;
use serde_json::{Value, json};

use crate::fixtures::layered;

const MANUAL: &str = include_str!("../../../docs/policy.md");

/// The cells of each table row that begins with a field, under the heading that begins so.
fn rows(heading: &str) -> impl Iterator<Item = Vec<&'static str>> {
    let section = MANUAL.split("\n## ").find(|section| section.starts_with(heading)).unwrap();
    let rows = section.lines().filter(|line| line.starts_with('|') && line.contains("| `"));
    rows.map(|row| row.split('|').skip(1).map(str::trim).collect())
}

fn field(cell: &str) -> Option<&str> {
    cell.split('`').nth(1)
}

/// Each field's path, and the text of its built-in value.
fn documented() -> BTreeMap<String, &'static str> {
    let mut found = BTreeMap::new();
    for row in rows("`cpu`") {
        for (resource, value) in [("cpu", row[1]), ("memory", row[2])] {
            found.insert(format!("{resource}.{}", field(row[0]).unwrap()), value);
        }
    }
    for (heading, prefix) in [("`updateStrategy`", "updateStrategy."), ("`metricsSource`", "")] {
        found.extend(
            rows(heading).map(|row| (format!("{prefix}{}", field(row[0]).unwrap()), row[1])),
        );
    }
    for row in rows("`guard`") {
        found.extend(field(row[2]).map(|name| (format!("guard.thresholds.{name}"), row[3])));
    }
    found
}

#[test]
fn writing_out_a_built_in_value_from_the_manual_changes_nothing() {
    let built_in = layered("", "", "").unwrap().settings;
    let plain = documented().into_iter().filter(|(path, value)| {
        // These two blocks have no built-in value of their own, and a sentence is not a value.
        let in_block = path.contains(".canary.") || path.contains(".schedule.");
        !in_block && !["", "none"].contains(value) && !value.contains(' ')
    });
    let checked = plain.inspect(|(path, value)| {
        let nested =
            path.rsplit('.').fold(yaml::<Value>(value), |inner, name| json!({name: inner}));
        let fields = nested.to_string();
        let found = layered("", &fields[1..fields.len() - 1], "").unwrap();
        assert_eq!(found.settings, built_in, "{path} is not {value}");
        let read = found.origins.iter().filter(|(known, ..)| path.starts_with(known));
        assert!(read.map(|(_, layer, _)| layer).eq([Layer::Namespace]), "{path} was not read");
    });
    assert!(checked.count() > 30);
}
