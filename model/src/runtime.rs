//! What runs in a container, and the memory that it may claim whatever it has used so far.

use std::fmt;

use serde::{Deserialize, Serialize};
use strum::Display;

use crate::{Bytes, Ratio};

const MIB: u64 = 1 << 20;

/// The settings that take a size, each with the bytes that a bare number counts and its runtime.
const SIZES: [(&str, u64, Option<RuntimeKind>); 9] = [
    ("-Xmx", 1, Some(RuntimeKind::Java)),
    ("-XX:MaxHeapSize=", 1, Some(RuntimeKind::Java)),
    ("--max-old-space-size=", MIB, Some(RuntimeKind::Nodejs)),
    ("--max_old_space_size=", MIB, Some(RuntimeKind::Nodejs)),
    ("GOMEMLIMIT=", 1, Some(RuntimeKind::Go)),
    ("shared_buffers=", 8192, None),
    ("--innodb-buffer-pool-size=", 1, None),
    ("--innodb_buffer_pool_size=", 1, None),
    ("--maxmemory=", 1, None),
];
const PERCENTAGES: [(&str, RuntimeKind); 2] = [
    ("-XX:MaxRAMPercentage=", RuntimeKind::Java),
    ("--max-old-space-size-percentage=", RuntimeKind::Nodejs),
];

/// A container's language runtime and heap settings. An unknown value is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Runtime {
    pub kind: Option<RuntimeKind>,
    /// A fixed heap size, from a setting such as `-Xmx` or `shared_buffers`.
    pub heap: Option<Bytes>,
    /// The heap as a share of the memory limit at start, as from `-XX:MaxRAMPercentage`.
    pub heap_share: Option<Ratio>,
}

/// A language runtime. If two are detected, the later variant wins, since it is sized more
/// cautiously. Checkpoints store the variant's index, so a new one needs a new checkpoint version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
pub enum RuntimeKind {
    /// None of the others, as a policy may declare.
    #[strum(to_string = "generic")]
    Generic,
    Python,
    Go,
    #[strum(to_string = "Node.js")]
    Nodejs,
    #[strum(to_string = ".NET")]
    Dotnet,
    Java,
}

impl Runtime {
    pub const fn of_kind(kind: Option<RuntimeKind>) -> Self {
        Self { kind, heap: None, heap_share: None }
    }

    /// Reads the flags among some arguments and variables, each of which may be a line of shell.
    pub fn from_settings<'a>(texts: impl IntoIterator<Item = &'a str>) -> Self {
        let words: Vec<_> = texts.into_iter().flat_map(words).collect();
        // In `OPTS=-Xmx1g` the setting is the value, and in `--maxmemory 1g` it is the pair.
        let values = words.iter().filter_map(|word| Some(word.split_once('=')?.1));
        let pairs = words.windows(2).map(|pair| Self::from_setting(&pair.join("=")));
        let single = words.iter().copied().chain(values).map(Self::from_setting);
        let found = single.chain(pairs).flatten().fold(Self::default(), Self::join);
        // A runtime that is given both takes the size.
        Self { heap_share: found.heap_share.filter(|_| found.heap.is_none()), ..found }
    }

    /// Takes the larger of each value, since too much memory does less harm than too little.
    pub fn join(self, other: Self) -> Self {
        Self {
            kind: self.kind.max(other.kind),
            heap: self.heap.max(other.heap),
            heap_share: self.heap_share.max(other.heap_share),
        }
    }

    pub const fn has_known_heap(self) -> bool {
        self.heap.is_some() || self.heap_share.is_some()
    }

    fn from_setting(setting: &str) -> Option<Self> {
        let sized = SIZES.iter().find_map(|&(name, bare, kind)| {
            let heap = size(setting.strip_prefix(name)?, bare)?;
            Some(Self { heap: Some(heap), ..Self::of_kind(kind) })
        });
        sized.or_else(|| {
            PERCENTAGES.iter().find_map(|&(name, kind)| {
                let share = percentage(setting.strip_prefix(name)?)?;
                Some(Self { heap_share: Some(share), ..Self::of_kind(Some(kind)) })
            })
        })
    }
}

impl RuntimeKind {
    /// Detects the runtime from a program's path or name, such as `/usr/bin/python3.12`.
    pub fn of_program(program: &str) -> Option<Self> {
        let name = program.rsplit('/').next()?;
        match name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.') {
            "java" | "jsvc" => Some(Self::Java),
            "dotnet" => Some(Self::Dotnet),
            "node" | "nodejs" | "npm" | "npx" | "pnpm" | "yarn" | "next-server" => {
                Some(Self::Nodejs)
            }
            "python" | "gunicorn" | "uvicorn" | "uwsgi" | "celery" => Some(Self::Python),
            _ => None,
        }
    }
}

/// Splits a line of shell into words, accurately enough to find programs and flags.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_whitespace() || matches!(c, '"' | '\'' | ';' | '\0'))
        .filter(|word| !word.is_empty())
}

fn size(text: &str, bare: u64) -> Option<Bytes> {
    let (number, suffix) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    // All these programs mean powers of two, or are overstated a little by them.
    let unit = match suffix.to_ascii_lowercase().as_str() {
        "" => bare,
        "b" => 1,
        "k" | "kb" | "kib" => 1 << 10,
        "m" | "mb" | "mib" => MIB,
        "g" | "gb" | "gib" => 1 << 30,
        "t" | "tb" | "tib" => 1 << 40,
        _ => return None,
    };
    number.parse::<u64>().ok()?.checked_mul(unit).filter(|&bytes| bytes > 0).map(Bytes)
}

fn percentage(text: &str) -> Option<Ratio> {
    let percent = text.parse::<f64>().ok().filter(|percent| (0.01..=100.0).contains(percent))?;
    Some(Ratio::from_basis_points((percent * 100.0).round() as u32))
}

/// Formats as `Java, with a heap of 512Mi`.
impl fmt::Display for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.kind.unwrap_or(RuntimeKind::Generic).fmt(f)?;
        match (self.heap.map(Bytes::approximate), self.heap_share) {
            (Some(heap), Some(share)) => {
                write!(f, ", with a heap of {heap} or {share} of the limit")
            }
            (Some(heap), None) => write!(f, ", with a heap of {heap}"),
            (None, Some(share)) => write!(f, ", with a heap of {share} of the limit"),
            (None, None) => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(line: &str) -> String {
        Runtime::from_settings([line]).to_string()
    }

    #[test]
    fn heaps_are_found_however_they_are_passed() {
        let cases = [
            ("-Xms64m -Xmx512m", "Java, with a heap of 512Mi"),
            ("OPTS='-Xmx1g' run", "Java, with a heap of 1Gi"),
            ("OPTS=-Xmx1g run", "Java, with a heap of 1Gi"),
            ("-XX:MaxRAMPercentage=75 -Xmx300m -Xmx200m", "Java, with a heap of 300Mi"),
            ("-XX:MaxRAMPercentage=75.0", "Java, with a heap of 75% of the limit"),
            ("--max-old-space-size=768", "Node.js, with a heap of 768Mi"),
            ("GOMEMLIMIT 900MiB", "Go, with a heap of 900Mi"),
            ("-c shared_buffers=256MB", "generic, with a heap of 256Mi"),
            ("--maxmemory 100mb", "generic, with a heap of 100Mi"),
        ];
        for (line, expected) in cases {
            assert_eq!(found(line), expected, "{line}");
        }
    }

    #[test]
    fn a_setting_that_is_no_size_is_passed_over() {
        let odd = "-Xmx -Xmx$(HEAP) -Xmx99999999999999999999g -Xmxé -XX:MaxRAMPercentage=NaN \
                   -XX:MaxRAMPercentage=-5 --maxmemory 0 GOMEMLIMIT=off";
        assert_eq!(Runtime::from_settings([odd]), Runtime::default());
    }

    #[test]
    fn a_program_is_known_by_its_whole_name() {
        let kinds = ["/opt/jdk/bin/java", "python3.12", "node_exporter", "/srv/java/run", ""];
        let expected = [Some(RuntimeKind::Java), Some(RuntimeKind::Python), None, None, None];
        assert_eq!(kinds.map(RuntimeKind::of_program), expected);
    }
}
