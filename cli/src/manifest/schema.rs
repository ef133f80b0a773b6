//! Fits a spec to Headroom's schemas with no API server to ask.
//!
//! Fields, types and ranges come from the CRDs themselves. Of their CEL rules, it knows only the
//! families that judge a single value. kube's `cel` feature cannot take over: it lacks `type()`, and so
//! refuses every quantity.

use std::{collections::BTreeMap, sync::LazyLock, time::Duration};

use anyhow::{Result, bail, ensure};
use headroom_model::{Bytes, Millicores};
use serde_json::{Map, Value, json};

use super::unquoted;
use crate::problem::require;

/// By kind.
static SPECS: LazyLock<BTreeMap<String, Value>> = LazyLock::new(|| {
    let specs = headroom_api::crds().into_iter().map(|crd| {
        let schema = json!(crd.spec.versions[0].schema);
        (crd.spec.names.kind, schema["openAPIV3Schema"]["properties"]["spec"].clone())
    });
    specs.collect()
});

/// A field that the API server would have refused.
pub(crate) struct Dropped {
    pub(crate) path: String,
    /// It never quotes the value, which may be a credential.
    pub(crate) cause: String,
    pub(crate) is_zero: bool,
}

impl Dropped {
    fn new(path: String, cause: String, value: &Value) -> Self {
        let text = unquoted(value);
        Self { path, cause, is_zero: text.trim_end_matches(char::is_alphabetic) == "0" }
    }
}

/// Takes out of `spec` what `kind` cannot hold. A value of the wrong type is an error.
pub(crate) fn fit(kind: &str, spec: &mut Value) -> Result<Vec<Dropped>> {
    let mut dropped = Vec::new();
    if let Some(cause) = objection(&SPECS[kind], spec, "spec", &mut dropped)? {
        bail!("spec: {cause}");
    }
    Ok(dropped)
}

/// Says why `value` cannot stay, even after its own fields have been fitted.
fn objection(
    schema: &Value,
    value: &mut Value,
    path: &str,
    dropped: &mut Vec<Dropped>,
) -> Result<Option<String>> {
    // Kubernetes APIs take a fraction only as a string.
    if value.is_f64() && schema["x-kubernetes-int-or-string"] == true {
        *value = value.to_string().into();
    }
    check_type(schema, value, path)?;
    let mut rules = schema["x-kubernetes-validations"].as_array().into_iter().flatten();
    let broken =
        rules.find(|rule| holds(rule["rule"].as_str().unwrap_or_default(), value) == Some(false));
    if let Some(rule) = broken {
        return Ok(rule["message"].as_str().map(Into::into));
    }
    Ok(match value {
        Value::Object(fields) => fit_fields(schema, fields, path, dropped)?,
        Value::Array(items) => {
            let most = schema["maxItems"].as_u64().unwrap_or(u64::MAX);
            require!(
                items.len() as u64 <= most,
                "{path} has more than {most} entries",
                "remove some"
            );
            for (index, mut item) in std::mem::take(items).into_iter().enumerate() {
                let path = format!("{path}[{index}]");
                match objection(&schema["items"], &mut item, &path, dropped)? {
                    Some(cause) => dropped.push(Dropped::new(path, cause, &item)),
                    None => items.push(item),
                }
            }
            None
        }
        Value::Number(number) => {
            let bounds = schema["minimum"].as_f64().zip(schema["maximum"].as_f64());
            let outside =
                |&(least, most): &_| !(least..=most).contains(&number.as_f64().unwrap_or(0.0));
            bounds
                .filter(outside)
                .map(|(least, most)| format!("write a number from {least} to {most}"))
        }
        _ => None,
    })
}

fn fit_fields(
    schema: &Value,
    fields: &mut Map<String, Value>,
    path: &str,
    dropped: &mut Vec<Dropped>,
) -> Result<Option<String>> {
    let required = || schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    for (name, mut value) in std::mem::take(fields) {
        let path = format!("{path}.{name}");
        let cause = match (schema["properties"].get(&name), schema.get("additionalProperties")) {
            _ if value.is_null() => continue,
            // Go cannot tell an empty string from one that is not set.
            (Some(_), _) if value == "" => continue,
            (Some(schema), _) | (_, Some(schema)) => objection(schema, &mut value, &path, dropped)?,
            (None, None) => Some("Headroom has no such field".into()),
        };
        match cause {
            Some(cause) if required().any(|field| field == name) => {
                return Ok(Some(format!("{name}: {cause}")));
            }
            Some(cause) => dropped.push(Dropped::new(path, cause, &value)),
            None => drop(fields.insert(name, value)),
        }
    }
    Ok(required()
        .find(|field| !fields.contains_key(*field))
        .map(|field| format!("{field} is missing")))
}

fn check_type(schema: &Value, value: &Value, path: &str) -> Result<()> {
    let (fits, wanted) = match schema["type"].as_str() {
        Some("object") => (value.is_object(), "a mapping"),
        Some("array") => (value.is_array(), "a list"),
        Some("boolean") => (value.is_boolean(), "true or false"),
        Some("integer") => (value.is_i64(), "a whole number"),
        Some("string") => (value.is_string(), "a string; put it in quotes"),
        _ => (value.is_i64() || value.is_string(), "a whole number or a string"),
    };
    ensure!(fits, "{path} must be {wanted}");
    if let Some(allowed) = schema["enum"].as_array().filter(|allowed| !allowed.contains(value)) {
        let allowed: Vec<_> = allowed.iter().filter_map(Value::as_str).collect();
        bail!("{path} must be one of {}", allowed.join(", "));
    }
    Ok(())
}

/// Evaluates a CEL rule. It is `None` for one of a family that is not known here.
fn holds(rule: &str, value: &Value) -> Option<bool> {
    let text = unquoted(value);
    let after = |start: &str, end: &str| Some(rule.split_once(start)?.1.split_once(end)?.0);
    if let Some(longest) = after("duration(self) <= duration('", "'") {
        let period = |text: &str| {
            text.parse::<kube::core::Duration>().ok().filter(|span| !span.is_negative())
        };
        let allowed = Duration::from_secs(1)..=period(longest)?.into();
        return Some(period(&text).is_some_and(|span| allowed.contains(&Duration::from(span))));
    }
    if let Some(least) = after("double(self) >= ", " ") {
        let allowed = least.parse::<f64>().ok()?..=rule.rsplit(' ').next()?.parse().ok()?;
        return Some(text.parse().is_ok_and(|number| allowed.contains(&number)));
    }
    if let Some(least) = after("self == 0 || (self >= ", " ") {
        let allowed = least.parse::<u64>().ok()?..=after("self <= ", ")")?.parse().ok()?;
        return Some(value.as_u64().is_some_and(|number| number == 0 || allowed.contains(&number)));
    }
    if let Some(most) = after("!quantity(self).isGreaterThan(quantity('", "'") {
        let most = most.parse::<Millicores>().ok()?;
        return Some(text.parse().is_ok_and(|cpu: Millicores| cpu <= most));
    }
    if let Some(least) = after("!quantity(self).isLessThan(quantity('", "'") {
        let least = least.parse::<Bytes>().ok()?;
        return Some(text.parse().is_ok_and(|memory: Bytes| memory >= least));
    }
    if let Some(kinds) = after("!self.matches('^(?i)(", ")") {
        let is_slip = |kind: &str| {
            let rest = text.to_lowercase().strip_prefix(&kind.to_lowercase()).map(str::to_owned);
            matches!(rest.as_deref(), Some("" | "s")) && (text != kind || kind == "Pod")
        };
        let is_word = text.starts_with(char::is_uppercase)
            && text.chars().all(|letter| letter.is_ascii_alphanumeric());
        return Some(is_word && !kinds.split('|').any(is_slip));
    }
    if rule.starts_with("self.matches('^https?://") {
        let rest = text.strip_prefix("http://").or(text.strip_prefix("https://"));
        let host = rest.and_then(|rest| rest.split('/').next()).filter(|host| !host.is_empty());
        return Some(
            host.is_some_and(|host| !host.contains('@')) && !text.contains(['?', '#', ' ']),
        );
    }
    if let Some(banned) = after("!self.contains('", "'") {
        return Some(!text.contains(banned));
    }
    match rule {
        "false" => Some(false),
        "self" => value.as_bool(),
        _ => Some(text == rule.strip_prefix("self == '")?.strip_suffix('\'')?),
    }
}
