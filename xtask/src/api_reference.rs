//! docs/api.md: every field of every kind, from the CRDs' schemas.

use std::fmt::Write;

use anyhow::Result;
use serde_json::{Value, json};

const INTRODUCTION: &str = "# API reference

Every field of `headroom.dev/v1alpha1`, as `kubectl explain` gives it. [Policies](policy.md) has the rules
of inheritance and the conditions. Fields that exist only to be refused by name are left out.
";

#[derive(Default)]
struct Page {
    text: String,
    /// Each block of fields that has been listed, and where. Most occur in several places.
    listed: Vec<(Value, String)>,
    kind: String,
}

pub(crate) fn page() -> Result<String> {
    let mut page = Page { text: INTRODUCTION.into(), ..Page::default() };
    for crd in headroom_api::crds() {
        let schema = json!(crd)["spec"]["versions"][0]["schema"]["openAPIV3Schema"].take();
        page.kind = crd.spec.names.kind;
        write!(page.text, "\n## {}\n\n{}\n\n", page.kind, description(&schema))?;
        page.text += "| Field | Type | Meaning |\n|---|---|---|\n";
        page.list_fields("", &schema)?;
    }
    Ok(page.text)
}

impl Page {
    fn list_fields(&mut self, prefix: &str, parent: &Value) -> Result<()> {
        let mut fields: Vec<_> = parent["properties"].as_object().into_iter().flatten().collect();
        // A container's overrides are best read after the fields that they override.
        fields.sort_by_key(|(name, _)| (*name == "containers", *name));
        for (name, field) in fields {
            let required =
                parent["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
            if field["x-kubernetes-validations"][0]["rule"] != "false" {
                self.list(&format!("{prefix}{name}"), field, required)?;
            }
        }
        Ok(())
    }

    fn list(&mut self, path: &str, field: &Value, required: bool) -> Result<()> {
        let (inner, step) = field.get("items").map_or((field, "."), |items| (items, "[]."));
        let block = inner.get("properties");
        let earlier = self.listed.iter().find(|(listed, _)| Some(listed) == block);
        let is_new = earlier.is_none();
        let kind = earlier.map_or_else(|| type_of(field), |(_, place)| format!("as {place}"));
        let required = if required { ", required" } else { "" };
        writeln!(self.text, "| `{path}` | {kind}{required} | {} |", description(field))?;
        if let Some(block) = block.filter(|_| is_new) {
            self.listed.push((block.clone(), format!("{}'s `{path}`", self.kind)));
            self.list_fields(&format!("{path}{step}"), inner)?;
        }
        Ok(())
    }
}

fn type_of(field: &Value) -> String {
    if let Some(values) = field["enum"].as_array() {
        return values.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(", ");
    }
    match field["type"].as_str() {
        Some("array") => format!("list of {}", type_of(&field["items"])),
        Some("object") if field["additionalProperties"].is_object() => "map".into(),
        Some(plain) => plain.into(),
        None if field["x-kubernetes-int-or-string"] == true => "integer or string".into(),
        None => "any".into(),
    }
}

/// Descriptions are plain text, and must stay so in a table's cell.
fn description(field: &Value) -> String {
    let words: Vec<_> =
        field["description"].as_str().unwrap_or_default().split_whitespace().collect();
    words.join(" ").replace('|', "\\|").replace('<', "&lt;").replace('*', "\\*")
}
