//! The user's YAML and JSON files: finding them, reading their objects, and editing them in place.

mod edit;
mod encoding;
mod save;
mod tree;

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;

pub(crate) use edit::Patch;
use encoding::Encoding;

const LARGEST_FILE: u64 = 256 << 20;
const STANDARD_INPUT: &str = "-";

/// kubectl's `-f` and `-R`.
#[derive(Debug, clap::Args)]
#[group(skip)]
pub(crate) struct Files {
    /// A YAML or JSON file, a directory of them, or - for standard input; it can be repeated
    #[arg(short, long, value_name = "PATH")]
    filename: Vec<PathBuf>,
    /// Also read the directories inside a directory
    #[arg(short = 'R', long, requires = "filename")]
    recursive: bool,
}

pub(crate) struct Manifest {
    /// `None` is standard input.
    pub(crate) path: Option<PathBuf>,
    pub(crate) text: String,
    encoding: Encoding,
    /// Those that are not empty.
    documents: Vec<Value>,
}

/// The way to a value: the number of its document, and then keys and indexes.
#[derive(Clone, Debug)]
pub(crate) struct Address {
    document: usize,
    steps: Vec<String>,
}

impl Files {
    pub(crate) const fn is_empty(&self) -> bool {
        self.filename.is_empty()
    }

    /// Each file once, however many paths lead to it.
    pub(crate) fn read(&self) -> Result<Vec<Manifest>> {
        let mut paths = Vec::new();
        for path in &self.filename {
            if path != STANDARD_INPUT && path.is_dir() {
                self.find(path, &mut paths)
                    .with_context(|| format!("cannot list {}", path.display()))?;
            } else {
                paths.push(path.clone());
            }
        }
        let mut seen = BTreeSet::new();
        paths.retain(|it| seen.insert(it.canonicalize().unwrap_or_else(|_| it.clone())));
        ensure!(!paths.is_empty(), "found no .yaml, .yml or .json file; -R looks in directories");
        paths
            .into_iter()
            .map(|it| Manifest::read(Some(&*it).filter(|&it| it != STANDARD_INPUT)))
            .collect()
    }

    fn find(&self, directory: &Path, found: &mut Vec<PathBuf>) -> io::Result<()> {
        let mut entries = fs::read_dir(directory)?.collect::<io::Result<Vec<_>>>()?;
        entries.retain(|it| !it.file_name().as_encoded_bytes().starts_with(b"."));
        entries.sort_by_key(fs::DirEntry::file_name);
        for entry in entries {
            let path = entry.path();
            let extension = path.extension().unwrap_or_default();
            // A link to a directory is not followed, since it may lead in a circle.
            if entry.file_type()?.is_dir() {
                if self.recursive {
                    self.find(&path, found)?;
                }
            } else if ["yaml", "yml", "json"].iter().any(|it| extension.eq_ignore_ascii_case(it)) {
                found.push(path);
            }
        }
        Ok(())
    }
}

impl Manifest {
    fn read(path: Option<&Path>) -> Result<Self> {
        let read = || {
            let source: Box<dyn Read> = match path {
                Some(path) => Box::new(File::open(path)?),
                None => Box::new(io::stdin()),
            };
            let mut bytes = Vec::new();
            let length = source.take(LARGEST_FILE + 1).read_to_end(&mut bytes)?;
            ensure!(length as u64 <= LARGEST_FILE, "it is over 256 MiB; split it");
            Self::parse(path.map(Into::into), &bytes)
        };
        read().with_context(|| format!("cannot read {}", name(path)))
    }

    fn parse(path: Option<PathBuf>, bytes: &[u8]) -> Result<Self> {
        let (text, encoding) = Encoding::decode(bytes)?;
        Ok(Self { path, documents: documents(&text)?, text, encoding })
    }

    pub(crate) fn name(&self) -> String {
        name(self.path.as_deref())
    }

    /// Everything that has a kind, with Lists unpacked.
    pub(crate) fn objects(&self) -> Vec<(Address, &Value)> {
        fn unpack<'a>(at: Address, value: &'a Value, found: &mut Vec<(Address, &'a Value)>) {
            let Some(kind) = value["kind"].as_str() else { return };
            match value["items"].as_array().filter(|_| kind.ends_with("List")) {
                None => found.push((at, value)),
                Some(items) => {
                    for (index, item) in items.iter().enumerate() {
                        unpack(at.join(&format!("/items/{index}")), item, found);
                    }
                }
            }
        }
        let mut found = Vec::new();
        for (document, value) in self.documents.iter().enumerate() {
            unpack(Address { document, steps: Vec::new() }, value, &mut found);
        }
        found
    }
}

impl Address {
    /// `pointer` is as in `/spec/containers/0`.
    pub(crate) fn join(&self, pointer: &str) -> Self {
        let more = pointer.split('/').skip(1).map(Into::into);
        Self { document: self.document, steps: self.steps.iter().cloned().chain(more).collect() }
    }
}

fn name(path: Option<&Path>) -> String {
    path.map_or_else(|| "standard input".into(), |it| it.display().to_string())
}

fn documents(text: &str) -> Result<Vec<Value>> {
    let options = serde_saphyr::options! {
        // The lines around a fault may be a Secret's.
        with_snippet: false,
        // The defaults suit one small file, and not a cluster's objects. Aliases stay bounded.
        budget: serde_saphyr::budget! {
            max_documents: usize::MAX,
            max_events: usize::MAX,
            max_nodes: usize::MAX,
        },
    };
    let documents = serde_saphyr::from_multiple_with_options::<Value>(text, options);
    let mut documents = documents.map_err(|error| match template_line(text) {
        Some(line) => anyhow!(
            "line {line} is a template ({{{{ ... }}}}), which is not YAML until it is rendered; \
             pass the output of `helm template`, and keep sizes in the chart's values"
        ),
        None => anyhow!(
            "it is not valid YAML: {}",
            error.render_with_formatter(&serde_saphyr::UserMessageFormatter)
        ),
    })?;
    documents.retain(|it| !it.is_null());
    Ok(documents)
}

/// Braces inside quotes or a comment are only text, as in a guardrail's query.
fn template_line(text: &str) -> Option<usize> {
    let is_template =
        |line: &str| line.split_once("{{").is_some_and(|it| !it.0.contains(['"', '\'', '#']));
    text.lines().position(is_template).map(|index| index + 1)
}
