//! What kubectl takes, and the YAML library does not.

use std::ops::Range;

use serde_saphyr::granit_parser::{ErrorKind, Event, ScalarStyle};

use super::tree::events;

/// Each repair costs a pass over the file.
const MOST_REPAIRS: usize = 100;

/// Rewrites `text` as standard YAML. Every byte keeps its place, so positions hold for both.
pub(super) fn standard(text: &str) -> String {
    // Files that were joined keep their byte order marks.
    let mut text =
        text.replace("---\n\u{feff}", "---   \n").replace("---\r\n\u{feff}", "---   \r\n");
    for _ in 0..MOST_REPAIRS {
        let Some((at, repaired)) = first_repair(&text) else { break };
        text.replace_range(at..at + repaired.len(), &repaired);
    }
    text
}

fn first_repair(text: &str) -> Option<(usize, String)> {
    let error = events(text).find_map(Result::err)?;
    let at = error.marker().byte_offset()?;
    let line = text.get(at..)?.split(['\r', '\n']).next()?;
    let repaired = match error.kind() {
        // As in `"a"# note`.
        ErrorKind::CommentNotSeparated if line.starts_with('#') => " ".repeat(line.len()),
        // As in `[cat, -]`. Headroom reads no list of arguments, so any other word will do.
        ErrorKind::PlainScalarStartsWithDashFlowIndicator if line.starts_with('-') => "_".into(),
        _ => return None,
    };
    Some((at, repaired))
}

/// Quotes what only looks like a number, such as the commit `8e71234`. The library can only
/// refuse that or make it `.inf`.
pub(super) fn with_overflows_quoted(text: &str) -> String {
    let overflows = events(text).map_while(Result::ok).filter_map(|(event, span)| {
        let Event::Scalar { value, style: ScalarStyle::Plain { .. }, .. } = event else {
            return None;
        };
        let is_whole = value.bytes().all(|byte| byte.is_ascii_digit());
        let largest = if is_whole { u64::MAX as f64 } else { f64::INFINITY };
        span.byte_range().filter(|_| value.parse().is_ok_and(|number: f64| number.abs() >= largest))
    });
    let (mut quoted, mut done) = (String::new(), 0);
    for Range { start, end } in overflows {
        quoted.extend([&text[done..start], "'", &text[start..end], "'"]);
        done = end;
    }
    quoted + &text[done..]
}
