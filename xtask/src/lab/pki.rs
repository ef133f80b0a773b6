//! The cluster's certificate authority, and the identities that it signs.

use std::{fs, net::SocketAddr, path::Path};

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose,
};
use serde_json::json;

use super::addresses::Family;

/// The API server's flags for the files of [`Authority::write_server_files`], in its own directory.
pub(crate) const SERVER_FLAGS: [&str; 6] = [
    "--tls-cert-file=apiserver.crt",
    "--tls-private-key-file=apiserver.key",
    "--client-ca-file=ca.crt",
    "--service-account-issuer=https://kubernetes.default.svc",
    "--service-account-key-file=tokens.pub",
    "--service-account-signing-key-file=tokens.key",
];

pub(crate) struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    /// The name of the cluster and of its context.
    name: &'static str,
    pub api_server: SocketAddr,
}

impl Authority {
    pub(crate) fn new(name: &'static str, api_server: SocketAddr) -> Result<Self> {
        let mut params = subject(name, Vec::new())?;
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        Ok(Self {
            issuer: CertifiedIssuer::self_signed(params, KeyPair::generate()?)?,
            name,
            api_server,
        })
    }

    pub(crate) fn write_server_files(&self, directory: &Path) -> Result<()> {
        let addresses = Family::BOTH.map(|it| [it.host().to_string(), it.api_service().into()]);
        let names =
            [addresses.as_flattened(), &["127.0.0.1".into(), "kubernetes.default.svc".into()]]
                .concat();
        let (certificate, key) = self.sign(&subject("kube-apiserver", names)?)?;
        let tokens = KeyPair::generate()?;
        for (file, pem) in [
            ("ca.crt", self.issuer.pem()),
            ("apiserver.crt", certificate),
            ("apiserver.key", key),
            ("tokens.key", tokens.serialize_pem()),
            ("tokens.pub", tokens.public_key_pem()),
        ] {
            fs::write(directory.join(file), pem)?;
        }
        Ok(())
    }

    /// Its own certificate, as Kubernetes objects hold one.
    pub(crate) fn bundle(&self) -> String {
        BASE64_STANDARD.encode(self.issuer.pem())
    }

    /// A certificate and its key, in PEM.
    pub(crate) fn server_identity(&self, name: &str) -> Result<String> {
        let (certificate, key) = self.sign(&subject(name, vec![name.into()])?)?;
        Ok(certificate + &key)
    }

    pub(crate) fn kubeconfig(&self, user: &str, group: &str) -> Result<String> {
        let mut params = subject(user, Vec::new())?;
        params.distinguished_name.push(DnType::OrganizationName, group);
        let (certificate, key) = self.sign(&params)?;
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": self.name,
            "contexts": [{"name": self.name, "context": {"cluster": self.name, "user": user}}],
            "clusters": [{"name": self.name, "cluster": {
                "server": format!("https://{}", self.api_server),
                "certificate-authority-data": self.bundle(),
            }}],
            "users": [{"name": user, "user": {
                "client-certificate-data": BASE64_STANDARD.encode(certificate),
                "client-key-data": BASE64_STANDARD.encode(key),
            }}],
        });
        Ok(config.to_string())
    }

    fn sign(&self, params: &CertificateParams) -> Result<(String, String)> {
        let key = KeyPair::generate()?;
        Ok((params.signed_by(&key, &self.issuer)?.pem(), key.serialize_pem()))
    }
}

fn subject(name: &str, alternative_names: Vec<String>) -> Result<CertificateParams> {
    let mut params = CertificateParams::new(alternative_names)?;
    params.distinguished_name.push(DnType::CommonName, name);
    Ok(params)
}
