//! Picks each value from the highest layer that sets it, and remembers which one did.

use std::{cell::RefCell, collections::BTreeMap, fmt};

use super::Setting;

/// Where a setting can come from, highest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Layer {
    Container,
    Policy,
    Namespace,
    Cluster,
    RuntimeProfile,
    BuiltIn,
}

impl fmt::Display for Layer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Container => "the container's override",
            Self::Policy => "the policy",
            Self::Namespace => "the SizingDefaults",
            Self::Cluster => "the ClusterSizingDefaults",
            Self::RuntimeProfile => "the runtimeProfile",
            Self::BuiltIn => "the built-in defaults",
        })
    }
}

/// The layer of each setting, by a path such as `cpu.overhead` or `containers[app].cpu.overhead`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Origins(BTreeMap<String, Layer>);

impl Origins {
    /// `None` if no setting has this path.
    pub fn of(&self, path: &str) -> Option<Layer> {
        self.0.get(path).copied()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, Layer)> {
        self.0.iter().map(|(path, &layer)| (path.as_str(), layer))
    }
}

/// One block of the spec, as each layer has it.
pub(super) struct Stack<'a, T> {
    /// Empty, or ending in a dot.
    prefix: String,
    layers: Vec<(Layer, &'a T)>,
    origins: &'a RefCell<Origins>,
}

impl<'a, T> Stack<'a, T> {
    /// `layers` come highest first.
    pub(super) fn new(
        layers: impl IntoIterator<Item = (Layer, Option<&'a T>)>,
        origins: &'a RefCell<Origins>,
    ) -> Self {
        let layers = layers.into_iter().filter_map(|(layer, block)| Some((layer, block?)));
        Self { prefix: String::new(), layers: layers.collect(), origins }
    }

    /// The block inside this one that has the given name.
    pub(super) fn block<U>(&self, name: &str, get: impl Fn(&'a T) -> &'a U) -> Stack<'a, U> {
        Stack { prefix: format!("{}{name}.", self.prefix), ..self.flattened(get) }
    }

    /// Fields that are written in this block, but held in a type of their own.
    pub(super) fn flattened<U>(&self, get: impl Fn(&'a T) -> &'a U) -> Stack<'a, U> {
        let layers = self.layers.iter().map(|&(layer, block)| (layer, get(block))).collect();
        Stack { prefix: self.prefix.clone(), layers, origins: self.origins }
    }

    /// With one container's override on top.
    pub(super) fn overridden(mut self, container: Option<(&str, &'a T)>) -> Self {
        if let Some((name, block)) = container {
            self.prefix = format!("containers[{name}].{}", self.prefix);
            self.layers.insert(0, (Layer::Container, block));
        }
        self
    }

    /// `None` leaves the field to its built-in value.
    pub(super) fn pick<V>(&self, name: &str, get: impl Fn(&'a T) -> Option<V>) -> Option<V> {
        let found = self.layers.iter().find_map(|&(layer, block)| Some((layer, get(block)?)));
        let layer = found.as_ref().map_or(Layer::BuiltIn, |(layer, _)| *layer);
        self.origins.borrow_mut().0.insert(self.path(name), layer);
        found.map(|(_, value)| value)
    }

    /// For a field that has been picked.
    pub(super) fn origin(&self, name: &str) -> Layer {
        self.origins.borrow().of(&self.path(name)).unwrap_or(Layer::BuiltIn)
    }

    /// For a field that has been picked, to name it in an error.
    pub(super) fn setting(&self, name: &str, value: &impl ToString) -> Setting {
        let (path, layer) = (self.path(name), self.origin(name));
        Setting { path, value: value.to_string(), layer }
    }

    fn path(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }
}
