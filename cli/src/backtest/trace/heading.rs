//! A column's heading as words, so that `update` holds no date and `unused` no usage.

use heck::ToSnakeCase;

use super::excerpt::quoted;

/// These count as words even where nothing sets them off, as in `avgcpuusage`.
const STEMS: [&str; 4] = ["cpu", "memory", "usage", "timestamp"];
/// Beyond this a heading has no words, which bounds the search for its unit.
const LONGEST: usize = 4096;

#[derive(derive_more::Display)]
#[display("{}", quoted(text))]
pub(super) struct Heading {
    pub(super) text: String,
    /// In lower case, and without Prometheus labels, whose values may be any word.
    pub(super) bare: String,
    /// The words of `bare`. They keep their digits, since the m of `rate5m` is a minute.
    pub(super) words: Vec<String>,
}

impl Heading {
    pub(super) fn new(text: &str) -> Self {
        let mut bare = without_labels(text);
        bare.truncate(bare.floor_char_boundary(LONGEST));
        // `CPUs` would be parted before its U.
        let joined = bare.replace("CPU", "Cpu").to_snake_case();
        let joined =
            STEMS.iter().fold(joined, |text, stem| text.replace(stem, &format!("_{stem}_")));
        let words = joined.split('_').filter(|word| !word.is_empty()).map(Into::into).collect();
        Self { text: text.into(), bare: bare.to_lowercase(), words }
    }

    pub(super) fn has(&self, words: &[&str]) -> bool {
        self.words.iter().any(|word| words.contains(&word.as_str()))
    }

    pub(super) fn has_beginning(&self, beginnings: &[&str]) -> bool {
        self.words.iter().any(|word| beginnings.iter().any(|start| word.starts_with(start)))
    }
}

/// Removes Prometheus labels. The value of `__name__` stays, as it is the metric.
fn without_labels(text: &str) -> String {
    let metric = text.split_once("__name__=\"").and_then(|(_, rest)| rest.split('"').next());
    let mut bare = metric.map(|metric| format!("{metric} ")).unwrap_or_default();
    let mut depth = 0_usize;
    for character in text.chars() {
        match character {
            '{' => depth += 1,
            '}' => depth = depth.saturating_sub(1),
            _ if depth == 0 => bare.push(character),
            _ => {}
        }
    }
    bare
}
