//! The encodings that kubectl reads. A file is written back in the one that it had.

use anyhow::{Context, Result, anyhow};

const MARK: &str = "\u{feff}";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Encoding {
    Utf8,
    MarkedUtf8,
    /// What `>` writes in Windows PowerShell.
    Utf16Little,
    Utf16Big,
}

impl Encoding {
    /// The text has no byte order mark.
    pub(super) fn decode(bytes: &[u8]) -> Result<(String, Self)> {
        Ok(match bytes {
            [0xef, 0xbb, 0xbf, rest @ ..] => (utf8(rest)?, Self::MarkedUtf8),
            [0xff, 0xfe, rest @ ..] => (utf16(rest, u16::from_le_bytes)?, Self::Utf16Little),
            [0xfe, 0xff, rest @ ..] => (utf16(rest, u16::from_be_bytes)?, Self::Utf16Big),
            _ => (utf8(bytes)?, Self::Utf8),
        })
    }

    pub(super) fn encode(self, text: &str) -> Vec<u8> {
        let units = MARK.encode_utf16().chain(text.encode_utf16());
        match self {
            Self::Utf8 => text.into(),
            Self::MarkedUtf8 => [MARK, text].concat().into(),
            Self::Utf16Little => units.flat_map(u16::to_le_bytes).collect(),
            Self::Utf16Big => units.flat_map(u16::to_be_bytes).collect(),
        }
    }
}

fn utf8(bytes: &[u8]) -> Result<String> {
    str::from_utf8(bytes).map(Into::into).map_err(|error| {
        let line = bytes[..error.valid_up_to()].split(|&it| it == b'\n').count();
        anyhow!("line {line} is not UTF-8; save the file as UTF-8")
    })
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String> {
    let (pairs, odd) = bytes.as_chunks();
    let text = char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<_, _>>();
    text.ok().filter(|_| odd.is_empty()).context("its UTF-16 is damaged; save the file as UTF-8")
}
