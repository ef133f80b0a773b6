//! The rules by which the API server refuses an object, as transforms of the derived schemas.
//!
//! The API server puts the field's path before each message, so a message gives only the fix.

use schemars::{
    Schema,
    transform::{Transform, transform_subschemas},
};
use serde_json::{Value, json};

/// A CEL rule that must hold, and what to do when it does not.
pub(crate) fn rule(rule: impl Into<String>, fix: impl Into<String>) -> impl Transform {
    let rule = json!({"rule": rule.into(), "message": fix.into()});
    move |schema: &mut Schema| {
        let rules = schema.ensure_object().entry("x-kubernetes-validations");
        if let Value::Array(rules) = rules.or_insert_with(|| json!([])) {
            rules.push(rule.clone());
        }
    }
}

/// The rule for a [`Period`](crate::spec::Period). `longest` is a Go duration.
pub(crate) fn period_up_to(longest: &str) -> impl Transform {
    rule(
        format!(
            "self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') \
             && duration(self) >= duration('1s') && duration(self) <= duration('{longest}')"
        ),
        format!("write a duration from 1s to {longest} in s, m and h, such as 90s or 1h"),
    )
}

/// The rule for a [`Decimal`](crate::spec::Decimal). NaN fails both comparisons.
pub(crate) fn decimal_within(least: f64, most: f64) -> impl Transform {
    rule(
        format!("double(self) >= {least:?} && double(self) <= {most:?}"),
        format!("write a number from {least} to {most}, with no unit, and in quotes unless whole"),
    )
}

/// What a refused field holds. The API server runs a rule only on a value of the declared type.
#[derive(Clone, Copy)]
pub(crate) enum Shape {
    Boolean,
    /// A whole number or a string.
    Scalar,
    Block,
}

/// Makes a field that Headroom lacks an error. Left out of the schema, it would be dropped with
/// at most a warning when it comes through Helm or a GitOps tool.
pub(crate) fn unsupported(name: &str, shape: Shape, fix: &str) -> impl Transform {
    supported_only_if(name, shape, "false", fix)
}

/// As [`unsupported`], but lets through the value that describes what Headroom does anyway.
pub(crate) fn supported_only_if(
    name: &str,
    shape: Shape,
    condition: &str,
    fix: &str,
) -> impl Transform {
    let mut field = match shape {
        Shape::Boolean => json!({"type": "boolean"}),
        Shape::Scalar => json!({"x-kubernetes-int-or-string": true}),
        Shape::Block => json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true}),
    };
    field["description"] = format!("Not supported: {fix}.").into();
    field["x-kubernetes-validations"] =
        json!([{"rule": condition, "message": format!("not supported: {fix}")}]);
    move |schema: &mut Schema| {
        let fields = schema.ensure_object().entry("properties").or_insert_with(|| json!({}));
        fields[name] = field.clone();
    }
}

/// Ends the description of each field that has a built-in value with that value.
pub(crate) fn describe_defaults(schema: &mut Schema) {
    let value = match schema.get("default") {
        // A fraction keeps its quotes, as it must in a policy.
        Some(Value::String(text)) if text.parse::<f64>().is_err() => Some(text.clone()),
        Some(value @ (Value::Bool(_) | Value::Number(_) | Value::String(_))) => {
            Some(value.to_string())
        }
        _ => None,
    };
    if let (Some(value), Some(Value::String(text))) = (value, schema.get_mut("description")) {
        *text = format!("{text} The built-in value is {value}.");
    }
    transform_subschemas(&mut describe_defaults, schema);
}

/// Removes the defaults and nulls that serde's attributes and `Option` imply: the API server then
/// drops a null, as for any built-in kind. Joins the lines of each description, since
/// `kubectl explain` wraps them itself.
pub(crate) fn tidy(schema: &mut Schema) {
    schema.remove("default");
    if let Some(Value::Array(values)) = schema.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    if let Some(types @ Value::Array(_)) = schema.get_mut("type") {
        *types = types[0].take();
    }
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description.split_whitespace().collect::<Vec<_>>().join(" ");
    }
    transform_subschemas(&mut tidy, schema);
}
