//! Parses the controller's address.

use std::{
    net::{Ipv6Addr, SocketAddr},
    str::FromStr,
};

use tonic::transport::Uri;

/// `HOST:PORT`. An IPv6 host may come bare, as it does in a Service's environment variables.
#[derive(Clone, Debug, PartialEq, Eq, derive_more::Display)]
#[display("{}", _0.authority().map_or("", |authority| authority.as_str()))]
pub struct ControllerAddress(pub(super) Uri);

#[derive(Debug, thiserror::Error)]
pub enum AddressError {
    #[error(
        "Kubernetes did not fill in the variable, because the feed's Service did not exist when this pod started. Create the Service; the next restart will find it"
    )]
    Unexpanded,
    #[error("expected HOST:PORT, such as 10.96.0.7:7443")]
    Malformed,
}

impl From<SocketAddr> for ControllerAddress {
    fn from(address: SocketAddr) -> Self {
        // Only an IPv6 zone could make it invalid, and connecting then fails with that cause.
        Self(format!("https://{address}").parse().unwrap_or_default())
    }
}

impl FromStr for ControllerAddress {
    type Err = AddressError;

    fn from_str(text: &str) -> Result<Self, AddressError> {
        if text.contains("$(") {
            return Err(AddressError::Unexpanded);
        }
        let (host, port) = text.rsplit_once(':').ok_or(AddressError::Malformed)?;
        let port: u16 = port.parse().map_err(|_| AddressError::Malformed)?;
        let host = host.parse::<Ipv6Addr>().map_or_else(|_| host.into(), |ip| format!("[{ip}]"));
        let uri = format!("https://{host}:{port}").parse::<Uri>().ok();
        let uri = uri.filter(|uri| !host.is_empty() && uri.host() == Some(&host));
        uri.map(Self).ok_or(AddressError::Malformed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<String, AddressError> {
        text.parse::<ControllerAddress>().map(|address| address.to_string())
    }

    #[test]
    fn a_host_may_be_a_name_or_an_address_of_either_family() {
        assert_eq!(parse("feed.example:7443").unwrap(), "feed.example:7443");
        assert_eq!(parse("fd00:10::7:7443").unwrap(), "[fd00:10::7]:7443");
        assert_eq!(parse("[::1]:7443").unwrap(), "[::1]:7443");
    }

    #[test]
    fn anything_else_is_refused_with_its_cause() {
        for text in ["", "feed", ":7443", "feed:99999", "https://feed:7443", "a b:1", "me@feed:1"] {
            assert!(matches!(parse(text), Err(AddressError::Malformed)), "{text}");
        }
        assert!(matches!(parse("$(HOST):$(PORT)"), Err(AddressError::Unexpanded)));
    }
}
