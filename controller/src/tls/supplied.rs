//! A serving certificate from the user's own CA, in the files of a `kubernetes.io/tls` Secret.

use std::{fmt::Display, path::Path};

use headroom_model::Timestamp;
use rustls::{
    RootCertStore,
    client::{WebPkiServerVerifier, danger::ServerCertVerifier},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    sign::CertifiedKey,
};

use super::provider;

const CHAIN: &str = "tls.crt";
const KEY: &str = "tls.key";
const BUNDLE: &str = "ca.crt";

#[derive(Debug, thiserror::Error)]
pub(crate) enum Unusable {
    #[error("cannot use {file} ({cause}); the Secret needs {CHAIN}, {KEY} and {BUNDLE}, in PEM")]
    File { file: &'static str, cause: String },
    #[error(
        "clients that trust {BUNDLE} would refuse {CHAIN} for {host} ({cause}); issue it again"
    )]
    Refused { host: String, cause: String },
}

/// The CAs to publish, and the key to serve with. It is checked as a client would check it, so
/// that a bad renewal never replaces a certificate that works.
pub(super) async fn read(
    directory: &Path,
    hosts: &[String],
    now: Timestamp,
) -> Result<(String, CertifiedKey), Unusable> {
    let read = async |file| {
        tokio::fs::read_to_string(directory.join(file)).await.map_err(|cause| fault(file, cause))
    };
    let (bundle, chain) = (read(BUNDLE).await?, certificates(CHAIN, &read(CHAIN).await?)?);
    if bundle.contains("PRIVATE KEY") {
        return Err(fault(BUNDLE, "it holds a private key, and would be published"));
    }
    let mut roots = RootCertStore::empty();
    for root in certificates(BUNDLE, &bundle)? {
        roots.add(root).map_err(|cause| fault(BUNDLE, cause))?;
    }
    let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider().into());
    let verifier = verifier.build().map_err(|cause| fault(BUNDLE, cause))?;

    let (own, issuers) = chain.split_first().ok_or_else(|| fault(CHAIN, "it is empty"))?;
    let now = UnixTime::since_unix_epoch(now.since(Timestamp::default()));
    for host in hosts {
        let refused = |cause: String| Unusable::Refused { host: host.clone(), cause };
        let name =
            ServerName::try_from(host.as_str()).map_err(|error| refused(error.to_string()))?;
        let verdict = verifier.verify_server_cert(own, issuers, &name, &[], now);
        verdict.map_err(|error| refused(error.to_string()))?;
    }
    let key = PrivateKeyDer::from_pem_slice(read(KEY).await?.as_bytes());
    let key = key.map_err(|cause| fault(KEY, cause))?;
    let key = CertifiedKey::from_der(chain, key, &provider()).map_err(|cause| fault(KEY, cause))?;
    Ok((bundle, key))
}

fn certificates(file: &'static str, text: &str) -> Result<Vec<CertificateDer<'static>>, Unusable> {
    let all: Result<_, _> = CertificateDer::pem_slice_iter(text.as_bytes()).collect();
    all.map_err(|cause| fault(file, cause))
}

fn fault(file: &'static str, cause: impl Display) -> Unusable {
    Unusable::File { file, cause: cause.to_string() }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::{client::clock::wall_time, tests::issue};

    const HOST: &str = "headroom-feed.tools.svc";

    async fn outcome(change: impl FnOnce(&Path)) -> Result<(), String> {
        let folder = issue(&[HOST.into()]);
        change(folder.path());
        let outcome = read(folder.path(), &[HOST.into()], wall_time()).await;
        outcome.map(drop).map_err(|error| error.to_string())
    }

    #[tokio::test]
    async fn windows_line_ends_are_accepted() {
        let retype = |folder: &Path| {
            for file in [CHAIN, KEY, BUNDLE].map(|file| folder.join(file)) {
                fs::write(&file, fs::read_to_string(&file).unwrap().replace('\n', "\r\n")).unwrap();
            }
        };
        assert_eq!(outcome(retype).await, Ok(()));
    }

    #[tokio::test]
    async fn each_wrong_file_is_named() {
        let other = issue(&[HOST.into()]);
        let others = |file| fs::read_to_string(other.path().join(file)).unwrap();
        for (file, text, words) in [
            (BUNDLE, others(BUNDLE), "would refuse tls.crt"),
            (BUNDLE, others(BUNDLE) + &others(KEY), "ca.crt (it holds a private key"),
            (BUNDLE, String::new(), "cannot use ca.crt"),
            (CHAIN, "text".into(), "cannot use tls.crt"),
            (KEY, others(KEY), "cannot use tls.key"),
        ] {
            let error = outcome(|folder| fs::write(folder.join(file), text).unwrap()).await;
            assert!(error.as_ref().is_err_and(|error| error.contains(words)), "{words}: {error:?}");
        }
    }

    #[tokio::test]
    async fn a_name_that_the_certificate_lacks_is_given() {
        let hosts = [HOST.into(), "headroom-webhook.tools.svc".into()];
        let error = read(issue(&hosts[..1]).path(), &hosts, wall_time()).await.unwrap_err();
        assert!(matches!(error, Unusable::Refused { host, .. } if host == hosts[1]));
    }
}
