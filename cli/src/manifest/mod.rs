//! The user's YAML and JSON files: finding them, reading their objects, and editing them in place.

mod dialect;
mod documents;
mod edit;
mod kustomization;
mod save;
mod tree;

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

pub(crate) use edit::Patch;
pub(crate) use kustomization::Kustomizations;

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
    /// The byte order mark before the text, or "". `None` if the two do not make up the file.
    mark: Option<&'static str>,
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
        let (text, ..) = encoding_rs::UTF_8.decode(bytes);
        let before = bytes.strip_suffix(text.as_bytes());
        let mark = ["", "\u{feff}"].into_iter().find(|it| before == Some(it.as_bytes()));
        Ok(Self { path, documents: documents::parse(&text)?, text: text.into_owned(), mark })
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

/// The `namespace` of an object's metadata or of a kustomization. One that is blank is not set.
pub(crate) fn namespace_in(fields: &Value) -> Result<Option<&str>> {
    match &fields["namespace"] {
        Value::Null => Ok(None),
        Value::String(name) => Ok(Some(name.as_str()).filter(|it| !it.is_empty())),
        _ => bail!("a namespace must be a string; put it in quotes"),
    }
}
