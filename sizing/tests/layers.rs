//! Holds the crate to the layers that its `lib.rs` lists.

#![cfg(test)]

use std::{collections::BTreeMap, fs, path::Path};

use syn::{Item, ItemImpl, Type, UseTree, visit::Visit};

/// What one layer's files define, and what they reach for.
#[derive(Default)]
struct Layer {
    types: Vec<String>,
    imports: Vec<String>,
    /// The types that it gives methods of their own, which needs no import where they are called.
    extends: Vec<String>,
    /// How many `super`s lead from the module that is being read to the crate's root.
    depth: usize,
}

impl Layer {
    fn read(&mut self, path: &Path, depth: usize) {
        if path.is_dir() {
            for entry in fs::read_dir(path).unwrap() {
                let inner = entry.unwrap().path();
                self.read(&inner, depth + usize::from(!inner.ends_with("mod.rs")));
            }
        } else {
            self.scan(&fs::read_to_string(path).unwrap(), depth);
        }
    }

    fn scan(&mut self, source: &str, depth: usize) {
        self.depth = depth;
        self.visit_file(&syn::parse_file(source).unwrap());
    }

    fn follow(&mut self, path: &[String]) {
        let ups = path.iter().take_while(|segment| *segment == "super").count();
        let from_root =
            if path[0] == "crate" { Some(1) } else { (ups == self.depth).then_some(ups) };
        self.imports.extend(from_root.and_then(|skipped| path.get(skipped)).cloned());
    }

    fn follow_tree(&mut self, mut path: Vec<String>, tree: &UseTree) {
        let (name, rest) = match tree {
            UseTree::Group(group) => {
                return group.items.iter().for_each(|item| self.follow_tree(path.clone(), item));
            }
            UseTree::Path(inner) => (inner.ident.to_string(), Some(&inner.tree)),
            UseTree::Name(name) => (name.ident.to_string(), None),
            UseTree::Rename(rename) => (rename.ident.to_string(), None),
            UseTree::Glob(_) => ("*".into(), None),
        };
        path.push(name);
        match rest {
            Some(rest) => self.follow_tree(path, rest),
            None => self.follow(&path),
        }
    }
}

impl Visit<'_> for Layer {
    fn visit_item(&mut self, item: &Item) {
        match item {
            Item::Struct(item) => self.types.push(item.ident.to_string()),
            Item::Enum(item) => self.types.push(item.ident.to_string()),
            Item::Use(item) => self.follow_tree(Vec::new(), &item.tree),
            Item::Impl(ItemImpl { trait_: None, self_ty, .. }) => {
                if let Type::Path(name) = &**self_ty {
                    self.extends
                        .extend(name.path.segments.last().map(|last| last.ident.to_string()));
                }
            }
            _ => {}
        }
        let nesting = usize::from(matches!(item, Item::Mod(_)));
        self.depth += nesting;
        syn::visit::visit_item(self, item);
        self.depth -= nesting;
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.follow(&path.segments.iter().map(|part| part.ident.to_string()).collect::<Vec<_>>());
        syn::visit::visit_path(self, path);
    }
}

/// Each module, with the number of its group in `lib.rs`. A blank line ends a group.
fn ranks() -> BTreeMap<&'static str, usize> {
    let groups = include_str!("../src/lib.rs").split("\n\n").enumerate();
    let name = |line: &'static str| line.split_once("mod ")?.1.strip_suffix(';');
    groups
        .flat_map(|(rank, group)| group.lines().filter_map(name).map(move |name| (name, rank)))
        .collect()
}

fn faults(name: &str, layer: &Layer) -> Vec<String> {
    let ranks = ranks();
    let is_below = |other: &str| ranks.get(other).is_some_and(|&rank| rank < ranks[name]);
    let imports = layer.imports.iter().filter(|other| *other != name && !is_below(other));
    let extends = layer.extends.iter().filter(|extended| !layer.types.contains(extended));
    (imports.map(|other| format!("{name} imports {other}")))
        .chain(extends.map(|extended| format!("{name} adds methods to {extended}")))
        .collect()
}

#[test]
fn each_module_uses_only_the_layers_below_it() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    assert_eq!(ranks().len() + 1, fs::read_dir(&source).unwrap().count());
    for name in ranks().into_keys() {
        let (folder, mut layer) = (source.join(name), Layer::default());
        layer.read(&if folder.is_dir() { folder } else { folder.with_extension("rs") }, 1);
        assert_eq!(faults(name, &layer), [""; 0]);
    }
}

#[test]
fn every_way_around_the_layers_is_noticed() {
    let mut guard = Layer::default();
    guard.scan(
        "use crate::{plan::Planner, rollout::revert};
         fn wish() { super::super::engine::step() }
         impl Pod {}",
        2,
    );
    assert_eq!(
        faults("guard", &guard),
        ["guard imports rollout", "guard imports engine", "guard adds methods to Pod"]
    );
}
