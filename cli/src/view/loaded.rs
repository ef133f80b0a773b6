//! A result that may be late, missing or old, for a page that stays open.

use crate::{
    cluster::Cluster,
    problem::{Problem, Reporter},
};

/// With neither a value nor trouble, it is still loading. With both, the value is the last known.
pub(crate) struct Loaded<T> {
    pub(crate) value: Option<T>,
    pub(crate) trouble: Option<Problem>,
    /// What the value leaves out.
    pub(crate) warnings: Vec<String>,
}

impl<T> Default for Loaded<T> {
    fn default() -> Self {
        Self { value: None, trouble: None, warnings: Vec::new() }
    }
}

impl<T> Loaded<T> {
    pub(crate) async fn read<F: Future<Output = anyhow::Result<T>>>(
        cluster: &Cluster,
        read: impl FnOnce(Cluster) -> F,
    ) -> Self {
        let (reporter, warnings) = Reporter::collecting();
        let result = Box::pin(read(cluster.reporting_to(reporter))).await.map_err(Problem::behind);
        let trouble = result.as_ref().err().cloned();
        Self {
            value: result.ok(),
            trouble,
            warnings: warnings.try_iter().map(|it| it.message).collect(),
        }
    }

    pub(crate) fn map<'a, U>(&'a self, make: impl FnOnce(&'a T) -> U) -> Loaded<U> {
        let (trouble, warnings) = (self.trouble.clone(), self.warnings.clone());
        Loaded { value: self.value.as_ref().map(make), trouble, warnings }
    }
}
