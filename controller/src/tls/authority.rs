//! Makes, rotates and signs with certificate authorities.

use std::time::Duration;

use headroom_model::Timestamp;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::{pki_types::PrivatePkcs8KeyDer, sign::CertifiedKey};
use serde::{Deserialize, Serialize};

use super::{TlsError, provider};

const DAY: Duration = Duration::from_hours(24);
const LIFETIME: Duration = DAY.saturating_mul(365);
const SUCCEEDED_AFTER: Duration = DAY.saturating_mul(300);
/// A mounted ConfigMap lags, so a new CA is published well before it signs.
const SIGNS_AFTER: Duration = DAY;
/// Adding to a date panics past the year 9999.
const END_OF_TIME: Duration = DAY.saturating_mul(365 * 7000);
/// For API servers whose clocks differ. Agents do not check a CA's dates.
const BACKDATED_BY: Duration = Duration::from_hours(1);

/// Every CA that agents should trust, oldest first.
#[derive(Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Authorities(Vec<Authority>);

#[derive(Serialize, Deserialize)]
struct Authority {
    /// Unix seconds.
    created: u64,
    certificate: String,
    key: String,
}

impl Authorities {
    /// Adds a CA when one is due and drops the expired. Returns whether anything changed.
    pub(crate) fn rotate(&mut self, now: Timestamp) -> Result<bool, TlsError> {
        let before = self.0.len();
        self.0.retain(|authority| authority.age(now) < LIFETIME);
        let due = self.0.last().is_none_or(|newest| newest.age(now) >= SUCCEEDED_AFTER);
        if due {
            self.0.push(Authority::new(now)?);
        }
        Ok(due || self.0.len() != before)
    }

    /// The public certificates, as PEM.
    pub(crate) fn bundle(&self) -> String {
        self.0.iter().map(|authority| authority.certificate.as_str()).collect()
    }

    /// A serving certificate with a key of its own, which never leaves this process.
    ///
    /// It is good at any date, since a node's clock may be far off. It lasts for as long as its CA
    /// is published; whoever could take the key from this process could take the CA's too.
    pub(crate) fn issue(&self, hosts: &[String], now: Timestamp) -> Result<CertifiedKey, TlsError> {
        let trusted = self.0.iter().rfind(|authority| authority.age(now) >= SIGNS_AFTER);
        let signer = trusted.or(self.0.first()).ok_or(rcgen::Error::CouldNotParseKeyPair)?;
        let issuer =
            Issuer::new(Authority::params(signer.created), KeyPair::from_pem(&signer.key)?);

        let mut params = CertificateParams::new(hosts)?;
        params.not_before = rcgen::date_time_ymd(1970, 1, 1);
        params.not_after = params.not_before + END_OF_TIME;
        params.distinguished_name.push(DnType::CommonName, crate::names::CONTROLLER);
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let key = new_key()?;
        let chain = vec![params.signed_by(&key, &issuer)?.into()];
        let key = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
        Ok(CertifiedKey::from_der(chain, key, &provider())?)
    }
}

/// Makes a P-256 key. With the default, P-384, a large cluster's agents time out in handshakes.
fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

impl Authority {
    fn new(now: Timestamp) -> Result<Self, rcgen::Error> {
        let created = now.unix_seconds();
        let key = new_key()?;
        let certificate = Self::params(created).self_signed(&key)?.pem();
        Ok(Self { created, certificate, key: key.serialize_pem() })
    }

    /// Describes a CA. Stored CAs are rebuilt from this to sign, so the name's form must never
    /// change.
    fn params(created: u64) -> CertificateParams {
        let from = rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs(created).min(END_OF_TIME);
        let mut params = CertificateParams::default();
        params.not_before = from - BACKDATED_BY;
        params.not_after = from + LIFETIME;
        params.distinguished_name.push(DnType::CommonName, format!("headroom-ca@{created}"));
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        params
    }

    fn age(&self, now: Timestamp) -> Duration {
        now.since(Timestamp::from_unix_seconds(self.created))
    }
}

#[cfg(test)]
mod tests {
    use rustls::{
        RootCertStore,
        client::{WebPkiServerVerifier, danger::ServerCertVerifier},
        pki_types::{CertificateDer, UnixTime, pem::PemObject},
    };

    use super::*;

    const HOST: &str = "headroom-feed.tools.svc";
    const START: Timestamp = Timestamp::from_unix_seconds(1_800_000_000);

    fn trusts(bundle: &str, served: &CertifiedKey, now: Timestamp) -> bool {
        let mut roots = RootCertStore::empty();
        roots
            .add_parsable_certificates(CertificateDer::pem_slice_iter(bundle.as_bytes()).flatten());
        let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider().into());
        let now = UnixTime::since_unix_epoch(now.since(Timestamp::default()));
        let (host, verifier) = (HOST.try_into().unwrap(), verifier.build().unwrap());
        verifier.verify_server_cert(&served.cert[0], &[], &host, &[], now).is_ok()
    }

    #[test]
    fn both_keys_are_of_the_kind_that_is_quick_to_verify() {
        let mut authorities = Authorities::default();
        authorities.rotate(START).unwrap();
        let signer = KeyPair::from_pem(&authorities.0[0].key).unwrap();
        assert_eq!(signer.algorithm(), &rcgen::PKCS_ECDSA_P256_SHA256);
        let served = authorities.issue(&[HOST.into()], START).unwrap();
        let schemes = [rustls::SignatureScheme::ECDSA_NISTP256_SHA256];
        assert!(served.key.choose_scheme(&schemes).is_some());
    }

    #[test]
    fn through_three_years_of_rotation_an_agent_with_a_stale_bundle_trusts_the_server() {
        let mut authorities = Authorities::default();
        authorities.rotate(START).unwrap();
        let mut changes = Vec::new();
        for half_days in 1..3 * 730 {
            let now = START + DAY / 2 * half_days;
            let stale = authorities.bundle();
            if authorities.rotate(now).unwrap() {
                changes.push(half_days);
            }
            if changes.last().is_none_or(|changed| half_days > changed + 4) {
                continue;
            }
            authorities = serde_json::from_value(serde_json::json!(authorities)).unwrap();
            let served = authorities.issue(&[HOST.into()], now).unwrap();
            assert!(trusts(&stale, &served, now), "after {half_days} half days");
            assert!(authorities.0.len() <= 2);
        }
        assert_eq!(changes, [300, 365, 600, 665, 900, 965].map(|days| days * 2));
    }

    #[test]
    fn a_serving_certificate_is_good_by_any_clock_but_only_under_its_own_ca() {
        let [mut ours, mut theirs] = [Authorities::default(), Authorities::default()];
        ours.rotate(START).unwrap();
        theirs.rotate(START).unwrap();
        let served = ours.issue(&[HOST.into()], START).unwrap();
        for clock in [Timestamp::default(), START - DAY, START + DAY * 2, START + LIFETIME * 100] {
            assert!(trusts(&ours.bundle(), &served, clock), "{clock:?}");
        }
        assert!(!trusts(&theirs.bundle(), &served, START));
    }
}
