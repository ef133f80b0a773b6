//! The metrics and labels that a panel's or an alert's query relies on.

use serde_json::Value;

/// What the dashboard's variable is set to.
pub(super) const CLUSTER: &str = "lab";

#[derive(Debug)]
pub(super) struct Query {
    pub(super) expression: String,
    /// Its legend or its annotations.
    texts: Vec<String>,
}

impl Query {
    /// Both Grafana and Prometheus keep a query under the key `expr`.
    pub(super) fn all_in(document: &Value) -> Vec<Self> {
        match document {
            Value::Object(fields) if fields.contains_key("expr") => vec![Self::new(document)],
            Value::Object(fields) => fields.values().flat_map(Self::all_in).collect(),
            Value::Array(items) => items.iter().flat_map(Self::all_in).collect(),
            _ => Vec::new(),
        }
    }

    fn new(object: &Value) -> Self {
        let expression = (object["expr"].as_str().unwrap().replace("$cluster", CLUSTER))
            .replace("$__rate_interval", "5m")
            .replace("$__interval", "5m");
        let annotations =
            object["annotations"].as_object().into_iter().flat_map(|texts| texts.values());
        let texts = annotations.chain([&object["legendFormat"]]).filter_map(Value::as_str);
        Self { expression, texts: texts.map(String::from).collect() }
    }

    /// Each metric's name, with its matchers.
    pub(super) fn selectors(&self) -> impl Iterator<Item = &str> {
        self.expression.match_indices("headroom_").map(|(start, _)| {
            let rest = &self.expression[start..];
            let name = rest.find(|c| !is_in_name(c)).unwrap_or(rest.len());
            let has_matchers = rest[name..].starts_with('{');
            &rest[..if has_matchers { rest.find('}').unwrap() + 1 } else { name }]
        })
    }

    /// Those that it matches, groups or joins by, and those that its texts show.
    pub(super) fn labels(&self) -> impl Iterator<Item = &str> {
        let lists = [("{", "}"), (" by (", ")"), (" on (", ")")].into_iter();
        let listed = lists
            .flat_map(|(open, close)| between(&self.expression, open, close))
            .flat_map(|list| list.split(','))
            .filter_map(|entry| entry.trim().split(|c| !is_in_name(c)).next());
        let shown = (self.texts.iter().flat_map(|text| between(text, "{{", "}}")))
            .map(|field| field.trim().trim_start_matches("$labels."))
            .filter(|field| *field != "$value");
        listed.chain(shown)
    }
}

const fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

fn between<'a>(text: &'a str, open: &'a str, close: &'a str) -> impl Iterator<Item = &'a str> {
    text.split(open).skip(1).filter_map(move |rest| Some(rest.split_once(close)?.0))
}

#[test]
fn a_query_gives_up_every_metric_and_label_that_it_uses() {
    let query = Query::new(&serde_json::json!({
        "expr": r#"sum by (a, b) (rate(headroom_x{c=~"$cluster", d!="e"}[5m])) and on (f) headroom_y"#,
        "annotations": {"summary": "{{ $value }} at {{ $labels.g }}"},
        "legendFormat": "{{h}}",
    }));
    assert_eq!(
        query.selectors().collect::<Vec<_>>(),
        [r#"headroom_x{c=~"lab", d!="e"}"#, "headroom_y"]
    );
    assert_eq!(query.labels().collect::<Vec<_>>(), ["c", "d", "a", "b", "f", "g", "h"]);
}
