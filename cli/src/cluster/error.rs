//! A failed request, put so that it names the fix.

use std::{error::Error, fmt, iter, time::Duration};

use kube::client::AuthError;

#[derive(Debug)]
pub(crate) struct RequestError {
    /// The HTTP status, if the server answered.
    pub(crate) code: Option<u16>,
    text: String,
}

impl RequestError {
    pub(super) fn new(error: &kube::Error, server: &str) -> Self {
        let (code, text) = match error {
            kube::Error::Api(status) => (Some(status.code), refusal(status)),
            kube::Error::Service(_) | kube::Error::HyperError(_) => {
                (None, unreachable(error, server))
            }
            kube::Error::Auth(cause) => (None, no_credentials(cause)),
            // The proxy's address is left out, since it may hold a password.
            kube::Error::ProxyProtocolDisabled { .. }
            | kube::Error::ProxyProtocolUnsupported { .. } => {
                let text = "cannot use this kind of proxy; give HTTPS_PROXY or the kubeconfig's proxy-url an http:// or socks5:// address";
                (None, text.into())
            }
            other => (None, format!("cannot talk to {server}: {other}")),
        };
        Self { code, text }
    }

    pub(super) fn timed_out(after: Duration, server: &str) -> Self {
        let text = format!(
            "{server} gave no answer in {after:?}; check the network, or raise --request-timeout"
        );
        Self { code: None, text }
    }

    /// A list is never "not found" unless its kind is not served.
    pub(super) fn of_list(self, plural: &str, group: &str) -> Self {
        if self.code != Some(404) {
            return self;
        }
        let fix = match group {
            "headroom.dev" => "install Headroom, or choose another cluster with --context",
            _ => "its CustomResourceDefinition is not installed",
        };
        Self { text: format!("the cluster does not serve {plural}.{group}; {fix}"), ..self }
    }
}

fn refusal(status: &kube::core::Status) -> String {
    let message = status.message.trim();
    match status.code {
        401 => "the cluster does not accept your credentials; log in again, or choose another \
                --context"
            .into(),
        403 if message.contains("at the cluster scope") => {
            format!("{message}; ask for a ClusterRole that allows it, or keep to one namespace")
        }
        403 if message.contains(" cannot ") => format!("{message}; ask for a Role that allows it"),
        code if message.is_empty() => format!("the cluster answered with status {code}"),
        _ => message.into(),
    }
}

fn unreachable(error: &kube::Error, server: &str) -> String {
    let causes = || iter::successors(Some::<&(dyn Error + 'static)>(error), |&it| it.source());
    if let Some(cause) = causes().find_map(|it| it.downcast_ref::<AuthError>()) {
        return no_credentials(cause);
    }
    let cause = causes().last().unwrap_or(error).to_string();
    // The TLS library's error comes wrapped in an I/O error, which gives only its text.
    let fix = if cause.to_lowercase().contains("certificate") {
        "get a new kubeconfig for this cluster"
    } else {
        "check that the cluster is up and --context is right"
    };
    format!("cannot reach {server}: {cause}; {fix}")
}

fn no_credentials(error: &AuthError) -> String {
    match error {
        // What such a program prints may be part of a credential, so only its errors are shown.
        AuthError::AuthExecRun { cmd, out } => {
            let said = String::from_utf8_lossy(&out.stderr);
            format!("{said}the kubeconfig's login program {cmd} failed ({}); log in again", out.status)
        }
        AuthError::AuthExecParse(_) => {
            "the kubeconfig's login program printed no ExecCredential; check it with `kubectl version`".into()
        }
        AuthError::AuthExecStart(cause) => {
            format!("cannot run the kubeconfig's login program: {cause}; install it")
        }
        other => format!("cannot get credentials: {other}; log in again"),
    }
}

impl fmt::Display for RequestError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Error for RequestError {}
