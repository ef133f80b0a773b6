//! Merges layers of JSON, and records the value of each field and the layer that set it.

use std::collections::BTreeMap;

use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{PolicyError, Setting};
use crate::{SizingPolicy, spec};

/// Where a setting can come from, highest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, derive_more::Display)]
pub enum Layer {
    #[display("the container's override")]
    Container,
    #[display("the policy")]
    Policy,
    #[display("the SizingDefaults")]
    Namespace,
    #[display("the ClusterSizingDefaults")]
    Cluster,
    #[display("the runtimeProfile")]
    RuntimeProfile,
    #[display("the built-in defaults")]
    BuiltIn,
}

/// The layer and value of each setting, by a path such as `cpu.overhead` or
/// `containers[app].cpu.overhead`. A value is spelled as its layer has it, and is null if not set.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Origins(BTreeMap<String, (Layer, Value)>);

impl Origins {
    /// The layer that sets this path, or `None` if it is no setting.
    pub fn of(&self, path: &str) -> Option<Layer> {
        self.0.get(path).map(|&(layer, _)| layer)
    }

    /// Every setting, in the order of the paths.
    pub fn iter(&self) -> impl Iterator<Item = (&str, Layer, &Value)> {
        self.0.iter().map(|(path, (layer, value))| (path.as_str(), *layer, value))
    }

    pub(super) fn record(&mut self, path: &str, layer: Layer, value: Value) {
        self.0.insert(path.into(), (layer, value));
    }

    pub(crate) fn layer(&self, path: &str) -> Layer {
        self.of(path).unwrap_or(Layer::BuiltIn)
    }

    /// Names a setting for an error.
    pub(crate) fn setting(&self, path: &str, value: &impl ToString) -> Setting {
        Setting { path: path.into(), value: value.to_string(), layer: self.layer(path) }
    }
}

/// One block of the spec, as each layer has it.
#[derive(Clone)]
pub(super) struct Stack<'a> {
    pub(super) policy: &'a SizingPolicy,
    /// The block's path. It is empty, or ends in a dot.
    pub(super) prefix: String,
    /// Highest first.
    pub(super) layers: Vec<(Layer, &'a Value)>,
}

impl Stack<'_> {
    /// The field of this name, in the layers that set it.
    pub(super) fn field(&self, name: &str) -> Self {
        let set = |&(layer, block)| Some((layer, value_in(block, name)?));
        let layers = self.layers.iter().filter_map(set).collect();
        Self { prefix: format!("{}{name}.", self.prefix), layers, ..*self }
    }

    /// Merges the layers over the built-in one, which is `T`'s default.
    pub(super) fn merge<T>(&self, origins: &mut Origins) -> Result<T, PolicyError>
    where
        T: Default + Serialize + DeserializeOwned,
    {
        let mut merged = json!(T::default());
        self.overwrite(&mut merged, origins);
        spec::read(merged).map_err(|cause| PolicyError::unreadable(self.policy, &cause))
    }

    /// An object in the built-in layer is merged field by field. Anything else is taken whole from
    /// the highest layer that sets it.
    fn overwrite(&self, built_in: &mut Value, origins: &mut Origins) {
        if let Value::Object(fields) = built_in {
            fields.iter_mut().for_each(|(name, field)| self.field(name).overwrite(field, origins));
        } else {
            let (layer, value) = self.layers.first().copied().unwrap_or((Layer::BuiltIn, built_in));
            *built_in = value.clone();
            origins.record(self.prefix.trim_end_matches('.'), layer, built_in.clone());
        }
    }
}

/// What one layer's block says of a field.
fn value_in<'a>(block: &'a Value, name: &str) -> Option<&'a Value> {
    let get = |name| block.get(name).filter(|value| !value.is_null());
    match name {
        "maxIncreasePercent" | "maxDecreasePercent" => get(name).or(get("maxChangePercent")),
        "percentile" => get(name).filter(|&percentile| percentile != 0),
        _ => get(name),
    }
}
