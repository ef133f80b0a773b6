//! From a file's bytes to text with `\n` between its lines.

use std::io::Read;

use anyhow::{Context, Result};
use flate2::read::MultiGzDecoder;

use crate::problem::require;

const LARGEST_FILE: u64 = 256 << 20;

pub(super) fn decode(source: impl Read) -> Result<String> {
    let mut bytes = read_all(source)?;
    if bytes.starts_with(&[0x1f, 0x8b]) {
        bytes = read_all(MultiGzDecoder::new(&bytes[..])).context("it cannot be unpacked")?;
    }
    require!(
        !bytes.starts_with(b"PK\x03\x04"),
        "it is a workbook or a zip archive",
        "save the sheet as CSV"
    );
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    require!(
        !is_json(&text),
        "it is JSON, and a back-test reads CSV",
        "export CSV from Grafana's panel inspector, or write rows of time, CPU and memory \
             with jq's @csv"
    );
    Ok(text.trim_matches(['\u{feff}', '\u{1a}']).replace("\r\n", "\n").replace('\r', "\n"))
}

fn read_all(source: impl Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let length = source.take(LARGEST_FILE + 1).read_to_end(&mut bytes)?;
    require!(length as u64 <= LARGEST_FILE, "it is over 256 MiB", "export it with a longer step");
    Ok(bytes)
}

/// A title or a heading may begin with a bracket too, but then goes on with a word.
fn is_json(text: &str) -> bool {
    let inside = text.trim_start().strip_prefix(['{', '[']);
    inside.is_some_and(|inside| inside.trim_start().starts_with(['"', '{', '[']))
}
