//! Turns a failed request into a [`Problem`] that names the fix.

use std::{error::Error, iter};

use kube::client::AuthError;

use crate::problem::{Problem, problem};

pub(super) fn explain(error: &kube::Error, server: &str) -> Problem {
    match error {
        kube::Error::Api(status) => Problem { code: Some(status.code), ..refusal(status) },
        kube::Error::Service(_) | kube::Error::HyperError(_) => unreachable(error, server),
        kube::Error::Auth(cause) => no_credentials(cause),
        // The proxy's address is left out, since it may hold a password.
        kube::Error::ProxyProtocolDisabled { .. }
        | kube::Error::ProxyProtocolUnsupported { .. } => Problem::new(
            "cannot use this kind of proxy",
            "give HTTPS_PROXY or the kubeconfig's proxy-url an http:// or socks5:// address",
        ),
        other => Problem::without_fix(format!("cannot talk to {server}: {other}")),
    }
}

/// Explains a list's "not found", which means that its kind is not served.
pub(super) fn not_served(plural: &str, group: &str) -> Problem {
    let fix = match group {
        "headroom.dev" => "install Headroom, or choose another cluster with --context",
        _ => "its CustomResourceDefinition is not installed",
    };
    Problem { code: Some(404), ..problem!("the cluster does not serve {plural}.{group}", "{fix}") }
}

fn refusal(status: &kube::core::Status) -> Problem {
    let message = status.message.trim();
    match status.code {
        401 => Problem::new(
            "the cluster does not accept your credentials",
            "log in again, or choose another --context",
        ),
        403 if message.contains("at the cluster scope") => {
            Problem::new(message, "ask for a ClusterRole that allows it, or keep to one namespace")
        }
        403 if message.contains(" cannot ") => {
            Problem::new(message, "ask for a Role that allows it")
        }
        code if message.is_empty() => {
            Problem::without_fix(format!("the cluster answered with status {code}"))
        }
        _ => Problem::without_fix(message),
    }
}

fn unreachable(error: &kube::Error, server: &str) -> Problem {
    let causes =
        || iter::successors(Some::<&(dyn Error + 'static)>(error), |&error| error.source());
    if let Some(cause) = causes().find_map(|cause| cause.downcast_ref::<AuthError>()) {
        return no_credentials(cause);
    }
    let cause = causes().last().unwrap_or(error).to_string();
    // The TLS library's error comes wrapped in an I/O error, which gives only its text.
    let fix = if cause.to_lowercase().contains("certificate") {
        "get a new kubeconfig for this cluster"
    } else {
        "check that the cluster is up and --context is right"
    };
    Problem::unreachable(format!("cannot reach {server}: {cause}"), fix)
}

fn no_credentials(error: &AuthError) -> Problem {
    const PROGRAM: &str = "the kubeconfig's login program";
    match error {
        // What such a program prints may be part of a credential, so only its errors are shown.
        AuthError::AuthExecRun { cmd, out } => {
            let (said, status) = (String::from_utf8_lossy(&out.stderr), out.status);
            problem!("{said}{PROGRAM} {cmd} failed ({status})", "log in again")
        }
        AuthError::AuthExecParse(_) => {
            problem!("{PROGRAM} printed no ExecCredential", "check it with `kubectl version`")
        }
        AuthError::AuthExecStart(cause) => problem!("cannot run {PROGRAM}: {cause}", "install it"),
        other => problem!("cannot get credentials: {other}", "log in again"),
    }
}
