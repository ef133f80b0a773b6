//! Where each value of a YAML text stands in it.

use std::{collections::BTreeMap, ops::Range};

use anyhow::{Context, Result};
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, Span, StructureStyle};

pub(super) struct Tree<'a> {
    /// Those that are not empty.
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

impl<'a> Tree<'a> {
    pub(super) fn parse(text: &'a str) -> Result<Self> {
        let mut tree = Self { documents: Vec::new(), aliases: BTreeMap::new() };
        let mut open: Vec<Node> = Vec::new();
        for event in Parser::new_from_str(text) {
            let (event, span) = event?;
            let node = match event {
                Event::Scalar {
                    style: ScalarStyle::Literal { .. } | ScalarStyle::Folded { .. },
                    anchor_id,
                    ..
                } => Node::new(span, anchor_id, Shape::Lines)?,
                Event::Scalar { value, anchor_id, .. } => {
                    let is_null = matches!(&*value, "~" | "null" | "Null" | "NULL")
                        && !span.slice(text).is_some_and(|it| it.starts_with(['"', '\'']));
                    let shape = if is_null { Shape::Null } else { Shape::Scalar(value.into()) };
                    Node::new(span, anchor_id, shape)?
                }
                Event::Alias { anchor_id, .. } => {
                    tree.aliases.insert(anchor_id, span.slice(text).unwrap_or_default());
                    Node::new(span, anchor_id, Shape::Alias)?
                }
                Event::SequenceStart { style, anchor_id, .. } => {
                    open.push(Node::new(span, anchor_id, Shape::Sequence(style, Vec::new()))?);
                    continue;
                }
                Event::MappingStart { style, anchor_id, .. } => {
                    open.push(Node::new(span, anchor_id, Shape::Mapping(style, Vec::new()))?);
                    continue;
                }
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                    let mut node = open.pop().context("a collection ends that never began")?;
                    node.range.end = bytes(span)?.end;
                    node
                }
                _ => continue,
            };
            match open.last_mut().map(|it| &mut it.shape) {
                Some(Shape::Sequence(_, nodes) | Shape::Mapping(_, nodes)) => nodes.push(node),
                _ if matches!(node.shape, Shape::Null) => {}
                _ => tree.documents.push(node),
            }
        }
        Ok(tree)
    }
}

impl Node {
    fn new(span: Span, anchor: usize, shape: Shape) -> Result<Self> {
        let (line, column) = (span.start.line(), span.start.col());
        Ok(Self { range: bytes(span)?, line, column, anchor, shape })
    }

    /// Each key with its value. Only a mapping has any.
    pub(super) fn entries(&self) -> &[[Self; 2]] {
        match &self.shape {
            Shape::Mapping(_, nodes) => nodes.as_chunks().0,
            _ => &[],
        }
    }

    pub(super) fn entry(&self, name: &str) -> Option<&[Self; 2]> {
        self.entries().iter().find(|[key, _]| matches!(&key.shape, Shape::Scalar(it) if it == name))
    }

    /// By key, or in a sequence by index.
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

fn bytes(span: Span) -> Result<Range<usize>> {
    span.byte_range().context("the YAML parser gave no position")
}
