//! Text on its way to a terminal.

use std::{borrow::Cow, fmt::Display};

/// What a colour means.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Tone {
    #[default]
    Plain,
    Good,
    Warning,
    Bad,
    Heading,
    Faint,
}

impl Tone {
    pub(crate) fn on(self, text: impl Display) -> Cell {
        Cell { text: escaped(&text.to_string()).into_owned(), tone: self }
    }

    const fn code(self) -> Option<u8> {
        match self {
            Self::Plain => None,
            Self::Heading => Some(1),
            Self::Faint => Some(2),
            Self::Bad => Some(31),
            Self::Good => Some(32),
            Self::Warning => Some(33),
        }
    }
}

/// Escaped text, with its tone.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Cell {
    text: String,
    tone: Tone,
}

impl<T: Display> From<T> for Cell {
    fn from(text: T) -> Self {
        Tone::Plain.on(text)
    }
}

impl Cell {
    /// A dash stands for nothing, so that every row has as many words as the header.
    pub(crate) fn or_dash(value: Option<impl Display>) -> Self {
        value.map_or_else(|| "-".into(), Self::from)
    }

    pub(super) fn width(&self) -> usize {
        ratatui::text::Span::raw(&self.text).width()
    }

    pub(super) fn painted(&self, colour: bool) -> Cow<'_, str> {
        match self.tone.code().filter(|_| colour) {
            Some(code) => format!("\x1b[{code}m{}\x1b[0m", self.text).into(),
            None => self.text.as_str().into(),
        }
    }
}

/// Whether a character would move the cursor, begin an escape sequence, or reorder the text around it.
pub(super) fn is_unprintable(letter: char) -> bool {
    letter.is_control() || matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Escapes what a terminal would obey, line breaks included.
pub(crate) fn escaped(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unprintable) {
        return text.into();
    }
    let mut spelled = String::new();
    for letter in text.chars() {
        if is_unprintable(letter) {
            spelled.extend(letter.escape_default())
        } else {
            spelled.push(letter)
        }
    }
    spelled.into()
}
