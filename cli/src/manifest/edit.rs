//! Sets values in a YAML text, and leaves every other byte as it is.

use std::ops::Range;

use anyhow::{Result, bail, ensure};
use serde_json::Value;

use super::{
    Address, Manifest, dialect, documents,
    tree::{Node, Shape, Tree},
};
use crate::problem::{Problem, problem};

const USUAL_INDENT: usize = 2;

/// What to merge into a value.
#[derive(Clone, Debug)]
pub(crate) enum Patch {
    /// It must need no escapes.
    Text(String),
    Fields(Vec<(&'static str, Self)>),
}

impl Manifest {
    /// Returns the new text, once it reads back as the old one but for the patches.
    pub(crate) fn edited(&self, patches: &[(Address, Patch)]) -> Result<String> {
        let standard = dialect::standard(&self.text);
        let (tree, mut expected) = (Tree::parse(&standard)?, self.documents.clone());
        let mut editor = Editor { text: &self.text, tree: &tree, splices: Vec::new() };
        for (address, patch) in patches {
            let (node, indent) = editor.find(address)?;
            editor.merge(node, patch, indent)?;
            let pointer: String = address.steps.iter().flat_map(|step| ["/", step]).collect();
            let value =
                expected.get_mut(address.document).and_then(|root| root.pointer_mut(&pointer));
            patch.merge_into(value.ok_or_else(unsafe_layout)?);
        }
        let text = editor.finish().ok_or_else(unsafe_layout)?;
        ensure!(documents::parse(&text).is_ok_and(|found| found == expected), unsafe_layout());
        Ok(text)
    }
}

fn unsafe_layout() -> Problem {
    Problem::new("its layout cannot be edited without changing something else", "edit it by hand")
}

impl Patch {
    pub(crate) fn merge_into(&self, value: &mut Value) {
        match self {
            Self::Text(text) => *value = text.as_str().into(),
            Self::Fields(fields) => {
                if !value.is_object() {
                    *value = Value::Object(serde_json::Map::new());
                }
                for (key, patch) in fields {
                    patch.merge_into(&mut value[*key]);
                }
            }
        }
    }

    /// Writes the patch on one line. With `"` for `quote`, it is JSON.
    fn in_flow(&self, quote: &str) -> String {
        match self {
            // Bare digits would be a number, which kubectl also avoids.
            Self::Text(text) if quote.is_empty() && text.parse::<f64>().is_ok() => {
                format!("\"{text}\"")
            }
            Self::Text(text) => format!("{quote}{text}{quote}"),
            Self::Fields(fields) => {
                let entries: Vec<_> = fields.iter().map(|field| flow_entry(field, quote)).collect();
                format!("{{{}}}", entries.join(", "))
            }
        }
    }
}

fn flow_entry((key, patch): &(&str, Patch), quote: &str) -> String {
    format!("{quote}{key}{quote}: {}", patch.in_flow(quote))
}

/// Writes an entry as a block. Each line begins with its break, since a last line may have none.
fn block_entry((key, patch): &(&str, Patch), margin: &str, indent: usize) -> String {
    match patch {
        Patch::Text(_) => format!("{margin}{key}: {}", patch.in_flow("")),
        Patch::Fields(fields) => {
            let inner = format!("{margin}{:indent$}", "");
            let lines: String =
                fields.iter().map(|field| block_entry(field, &inner, indent)).collect();
            format!("{margin}{key}:{lines}")
        }
    }
}

struct Editor<'a> {
    text: &'a str,
    tree: &'a Tree<'a>,
    splices: Vec<(Range<usize>, String)>,
}

impl<'a> Editor<'a> {
    /// Finds the node, and by how much the file indents a mapping near it.
    fn find(&self, address: &Address) -> Result<(&'a Node, usize)> {
        let mut node = self.tree.documents.get(address.document).ok_or_else(unsafe_layout)?;
        let mut indent = USUAL_INDENT;
        for step in &address.steps {
            self.refuse_shared(node)?;
            let child = self.own_child(node, step)?.ok_or_else(unsafe_layout)?;
            if let ([[outer, _], ..], [[inner, _], ..]) = (node.entries(), child.entries())
                && child.is_block()
            {
                indent = inner.column.saturating_sub(outer.column).max(1);
            }
            node = child;
        }
        Ok((node, indent))
    }

    fn refuse_shared(&self, node: &Node) -> Result<()> {
        let Some(alias) = self.tree.aliases.get(&node.anchor) else { return Ok(()) };
        let what = match node.shape {
            Shape::Alias => format!("is the alias {alias}"),
            _ => format!("is under the anchor {}", alias.replacen('*', "&", 1)),
        };
        bail!(problem!(
            format!("line {} {what}, so an edit would change other places too", node.line),
            "write it out"
        ))
    }

    /// Finds a child. One that is missing beside `<<` may be merged in, and a new one would hide it.
    fn own_child(&self, node: &'a Node, step: &str) -> Result<Option<&'a Node>> {
        match (node.child(step), node.entry("<<")) {
            (None, Some([key, merged])) => {
                let merged = self.tree.aliases.get(&merged.anchor).unwrap_or(&"other mappings");
                bail!(problem!(
                    format!("line {} merges in {merged}, which may hold {step}", key.line),
                    "write it out"
                ))
            }
            (child, _) => Ok(child),
        }
    }

    fn merge(&mut self, mapping: &'a Node, patch: &Patch, indent: usize) -> Result<()> {
        self.refuse_shared(mapping)?;
        let (Patch::Fields(fields), Shape::Mapping(..)) = (patch, &mapping.shape) else {
            bail!("line {} does not have the shape of a container's resources", mapping.line);
        };
        let mut missing = Vec::new();
        for field @ (name, patch) in fields {
            self.own_child(mapping, name)?;
            match mapping.entry(name) {
                Some(entry) => self.set(mapping, entry, patch, indent)?,
                None => missing.push(field),
            }
        }
        // After the rest, since an inner mapping may grow at the same place.
        missing.into_iter().try_for_each(|field| self.append(mapping, field, indent))
    }

    fn set(
        &mut self,
        mapping: &Node,
        [key, value]: &'a [Node; 2],
        patch: &Patch,
        indent: usize,
    ) -> Result<()> {
        self.refuse_shared(value)?;
        let is_blank = match &value.shape {
            Shape::Null => true,
            Shape::Mapping(_, nodes) => nodes.is_empty(),
            _ => false,
        };
        match (patch, &value.shape) {
            (Patch::Text(_), Shape::Scalar(_)) => {
                let quote = [value, key]
                    .map(|node| self.quote(node))
                    .into_iter()
                    .find(|quote| !quote.is_empty());
                self.splices.push((value.range.clone(), patch.in_flow(quote.unwrap_or_default())));
            }
            (Patch::Fields(fields), _) if is_blank && mapping.is_block() => {
                let blank = self.blank(key, value)?;
                let end = self.line_end(blank.end);
                let margin = self.margin(end, key.column + indent);
                let lines =
                    fields.iter().map(|field| block_entry(field, &margin, indent)).collect();
                self.splices.extend([(blank, String::new()), (end..end, lines)]);
            }
            _ if is_blank => {
                let text = format!(" {}", patch.in_flow(self.quote(key)));
                self.splices.push((self.blank(key, value)?, text));
            }
            _ => self.merge(value, patch, indent)?,
        }
        Ok(())
    }

    fn append(&mut self, mapping: &Node, field: &(&str, Patch), indent: usize) -> Result<()> {
        let mut entries = mapping.entries().iter().rev();
        let last = entries.find_map(|[key, value]| Some((key, self.end(key, value)?)));
        let (key, end) = last.ok_or_else(unsafe_layout)?;
        let margin = self.margin(end, key.column);
        let (at, text) = if mapping.is_block() {
            (self.line_end(end), block_entry(field, &margin, indent))
        } else {
            let gap = if key.line > mapping.line { &margin } else { " " };
            (end, format!(",{gap}{}", flow_entry(field, self.quote(key))))
        };
        self.splices.push((at..at, text));
        Ok(())
    }

    /// Where an entry's text ends. A `|` or `>` block has no clear end, as it owns blank lines.
    fn end(&self, key: &Node, value: &Node) -> Option<usize> {
        match &value.shape {
            Shape::Null => self.blank(key, value).ok().map(|blank| blank.end),
            Shape::Mapping(..) if value.is_block() => {
                value.entries().last().and_then(|[key, value]| self.end(key, value))
            }
            Shape::Sequence(_, items) if value.is_block() => {
                self.end(key, items.last().filter(|item| !matches!(item.shape, Shape::Null))?)
            }
            Shape::Lines => None,
            _ => Some(value.range.end),
        }
    }

    /// The range from after the colon to the end of a `{}`, `~` or `null`, if one is written.
    fn blank(&self, key: &Node, value: &Node) -> Result<Range<usize>> {
        let rest =
            self.text[key.range.end..].trim_start().strip_prefix(':').ok_or_else(unsafe_layout)?;
        let start = self.text.len() - rest.len();
        let is_written = self.text[value.range.clone()].starts_with(['{', '~', 'n', 'N']);
        let blank = start..if is_written { value.range.end } else { start };
        ensure!(
            self.text.get(blank.clone()).is_some_and(|text| !text.contains('#')),
            unsafe_layout()
        );
        Ok(blank)
    }

    fn quote(&self, node: &Node) -> &'static str {
        let written = &self.text[node.range.clone()];
        ["\"", "'"].into_iter().find(|quote| written.starts_with(quote)).unwrap_or_default()
    }

    fn line_end(&self, from: usize) -> usize {
        self.text[from..].find(['\r', '\n']).map_or(self.text.len(), |offset| from + offset)
    }

    /// The line break that the file has before `near`, and then spaces up to `column`.
    fn margin(&self, near: usize, column: usize) -> String {
        let line_break = match self.text[..near].rsplit_once('\n') {
            Some((before, _)) if before.ends_with('\r') => "\r\n",
            None if self.text[..near].contains('\r') => "\r",
            _ => "\n",
        };
        format!("{line_break}{:column$}", "")
    }

    /// Applies the splices. It is `None` if two overlap.
    fn finish(mut self) -> Option<String> {
        self.splices.sort_by_key(|(range, _)| range.start);
        let (mut edited, mut done) = (String::new(), 0);
        for (range, text) in &self.splices {
            edited.extend([self.text.get(done..range.start)?, text]);
            done = range.end;
        }
        Some(edited + self.text.get(done..)?)
    }
}

#[cfg(test)]
mod tests;
