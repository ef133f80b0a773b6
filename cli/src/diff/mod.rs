//! How far pod templates are from their recommendations.
//!
//! A [`Source`] gives `advice`, which becomes edits of a template. `live` applies those to the workloads
//! in the cluster, which `kustomize` can turn into a component. `files` applies them to manifests.

mod advice;
pub(crate) mod files;
pub(crate) mod kustomize;
pub(crate) mod live;
mod source;
mod template;

pub(crate) use source::Source;
