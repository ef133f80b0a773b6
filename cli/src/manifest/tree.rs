//! Where each value of a YAML text stands in it.

use std::{collections::BTreeMap, iter, ops::Range};

use anyhow::{Context, Result};
use serde_saphyr::granit_parser::{
    self, Event, Parser, ScalarStyle, ScanError, Span, StructureStyle,
};

use super::documents::json_objects;

pub(super) struct Tree<'a> {
    /// The documents that are not empty.
    pub(super) documents: Vec<Node>,
    /// For each anchor that is used, an alias of it, as in `*small`.
    pub(super) aliases: BTreeMap<usize, &'a str>,
}

pub(super) struct Node {
    /// In bytes. It is exact only for a flow collection and for a scalar that is written out.
    pub(super) range: Range<usize>,
    pub(super) line: usize,
    pub(super) column: usize,
    /// The anchor that it defines or is an alias of. Zero is none.
    pub(super) anchor: usize,
    pub(super) shape: Shape,
}

pub(super) enum Shape {
    Null,
    Scalar(String),
    /// A scalar after `|` or `>`.
    Lines,
    Alias,
    Sequence(StructureStyle, Vec<Node>),
    /// Keys and values in turn.
    Mapping(StructureStyle, Vec<Node>),
}

/// How much of the file comes before the piece that is being parsed.
#[derive(Clone, Copy, Default)]
struct Origin {
    bytes: usize,
    lines: usize,
}

impl<'a> Tree<'a> {
    pub(super) fn parse(text: &'a str) -> Result<Self> {
        let mut tree = Self { documents: Vec::new(), aliases: BTreeMap::new() };
        let mut origin = Origin::default();
        for piece in json_objects(text).unwrap_or_else(|| iter::once(0..text.len()).collect()) {
            let piece = &text[piece];
            tree.add(piece, origin)?;
            origin.bytes += piece.len();
            origin.lines += piece.matches('\n').count();
        }
        Ok(tree)
    }

    fn add(&mut self, text: &'a str, origin: Origin) -> Result<()> {
        let mut open: Vec<Node> = Vec::new();
        for event in events(text) {
            let (event, span) = event?;
            let node = match event {
                Event::Scalar {
                    style: ScalarStyle::Literal { .. } | ScalarStyle::Folded { .. },
                    anchor_id,
                    ..
                } => origin.node(span, anchor_id, Shape::Lines)?,
                Event::Scalar { value, anchor_id, .. } => {
                    let is_null = matches!(&*value, "~" | "null" | "Null" | "NULL")
                        && !span
                            .slice(text)
                            .is_some_and(|written| written.starts_with(['"', '\'']));
                    let shape = if is_null { Shape::Null } else { Shape::Scalar(value.into()) };
                    origin.node(span, anchor_id, shape)?
                }
                Event::Alias { anchor_id, .. } => {
                    self.aliases.insert(anchor_id, span.slice(text).unwrap_or_default());
                    origin.node(span, anchor_id, Shape::Alias)?
                }
                Event::SequenceStart { style, anchor_id, .. } => {
                    open.push(origin.node(span, anchor_id, Shape::Sequence(style, Vec::new()))?);
                    continue;
                }
                Event::MappingStart { style, anchor_id, .. } => {
                    open.push(origin.node(span, anchor_id, Shape::Mapping(style, Vec::new()))?);
                    continue;
                }
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                    let mut node = open.pop().context("a collection ends that never began")?;
                    node.range.end = origin.bytes(span)?.end;
                    node
                }
                _ => continue,
            };
            match open.last_mut().map(|parent| &mut parent.shape) {
                Some(Shape::Sequence(_, nodes) | Shape::Mapping(_, nodes)) => nodes.push(node),
                _ if matches!(node.shape, Shape::Null) => {}
                _ => self.documents.push(node),
            }
        }
        Ok(())
    }
}

impl Node {
    /// Each key with its value. Only a mapping has any.
    pub(super) fn entries(&self) -> &[[Self; 2]] {
        match &self.shape {
            Shape::Mapping(_, nodes) => nodes.as_chunks().0,
            _ => &[],
        }
    }

    /// Finds a key with its value. Of a key that is given twice, the last counts.
    pub(super) fn entry(&self, name: &str) -> Option<&[Self; 2]> {
        self.entries()
            .iter()
            .rfind(|[key, _]| matches!(&key.shape, Shape::Scalar(text) if text == name))
    }

    /// Finds a child by key, or in a sequence by index.
    pub(super) fn child(&self, step: &str) -> Option<&Self> {
        match &self.shape {
            Shape::Sequence(_, items) => items.get(step.parse::<usize>().ok()?),
            _ => self.entry(step).map(|[_, value]| value),
        }
    }

    pub(super) const fn is_block(&self) -> bool {
        use StructureStyle::Block;
        matches!(self.shape, Shape::Mapping(Block, _) | Shape::Sequence(Block, _))
    }
}

impl Origin {
    fn node(self, span: Span, anchor: usize, shape: Shape) -> Result<Node> {
        let (line, column) = (self.lines + span.start.line(), span.start.col());
        Ok(Node { range: self.bytes(span)?, line, column, anchor, shape })
    }

    fn bytes(self, span: Span) -> Result<Range<usize>> {
        let range = span.byte_range().context("the YAML parser gave no position")?;
        Ok(self.bytes + range.start..self.bytes + range.end)
    }
}

/// Parses without comments, of which the parser would hold only a few in a row.
pub(super) fn events(text: &str) -> impl Iterator<Item = Result<(Event<'_>, Span), ScanError>> {
    Parser::new_from_str_with_options(text, granit_parser::options! { emit_comments: false })
}
