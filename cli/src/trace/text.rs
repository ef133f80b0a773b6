//! From a file's bytes to text with `\n` between its lines.

use std::io::Read;

use anyhow::{Context, Result, bail, ensure};
use flate2::read::MultiGzDecoder;

const LARGEST_FILE: u64 = 256 << 20;

pub(super) fn decode(source: impl Read) -> Result<String> {
    let mut bytes = read_all(source)?;
    if bytes.starts_with(&[0x1f, 0x8b]) {
        bytes = read_all(MultiGzDecoder::new(&bytes[..])).context("it cannot be unpacked")?;
    }
    let text = match &bytes[..] {
        [b'P', b'K', 3, 4, ..] => bail!("it is a workbook or a zip archive; save the sheet as CSV"),
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        // What is not UTF-8 is taken as Latin-1, which Windows' Western code page nearly is.
        other => str::from_utf8(other)
            .map_or_else(|_| other.iter().copied().map(char::from).collect(), str::to_owned),
    };
    Ok(text.trim_matches(['\u{feff}', '\u{1a}']).replace("\r\n", "\n").replace('\r', "\n"))
}

fn read_all(source: impl Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let length = source.take(LARGEST_FILE + 1).read_to_end(&mut bytes)?;
    ensure!(length as u64 <= LARGEST_FILE, "it is over 256 MiB; export it with a longer step");
    Ok(bytes)
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> String {
    String::from_utf16_lossy(&bytes.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
}
