//! Reads a workload's past from Prometheus, for the controller and for the plugin's `scan`.
//!
//! A [`Server`] sends queries, directly or through the API server's proxy to an [`Endpoint`]. A
//! [`History`] turns one workload's series into profiles, throttling and kills. A read that fails
//! gives [`NoData`], whose fix is in the caller's own [`Wording`].

mod answer;
mod discovery;
mod history;
mod query;
mod server;
mod sigv4;

use headroom_api::SourceProblem;

pub use discovery::Endpoint;
pub use history::{History, Imported, Kills, Throttling};
pub use query::Range;
pub use server::{Route, Server};
pub use sigv4::AwsIdentity;

/// With the cause and the fix.
#[derive(Debug)]
pub struct NoData(pub SourceProblem, pub String);

/// How messages name what the user can change: a policy's fields, or a command's flags.
#[derive(Debug)]
pub struct Wording {
    pub address: &'static str,
    pub matchers: &'static str,
    pub headers: &'static str,
    pub ca: &'static str,
    pub window: &'static str,
    pub role_arn: &'static str,
    /// The fix for an answer that is too large.
    pub too_large: &'static str,
    /// The cause and the fix when AWS's usual places hold no credentials.
    pub no_aws_identity: &'static str,
}
