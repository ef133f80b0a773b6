//! Who may see the pages, which are made with the user's own credentials.
//!
//! The token is the first part of every path, and not a cookie, which a browser would also send to
//! every other port of this host.

use std::{net::SocketAddr, sync::Arc};

use anyhow::Result;
use axum::{
    extract::{Request, State},
    http::{HeaderValue, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use subtle::ConstantTimeEq;

const HEADERS: [(header::HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; style-src-attr 'unsafe-inline'; \
         img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::CACHE_CONTROL, "no-store"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
];

pub(super) struct Access {
    address: SocketAddr,
    token: String,
}

impl Access {
    pub(super) fn new(address: SocketAddr) -> Result<Self> {
        let mut random = [0; 18];
        getrandom::fill(&mut random)?;
        Ok(Self { address, token: BASE64_URL_SAFE_NO_PAD.encode(random) })
    }

    pub(super) fn url(&self) -> String {
        format!("http://{}/{}/", self.address, self.token)
    }

    fn admits(&self, request: &Request) -> Result<(), (StatusCode, String)> {
        // Another site can point a name of its own at this address, but cannot hide that name.
        let (address, port) = (self.address, self.address.port());
        let host = request.headers().get(header::HOST).and_then(|host| host.to_str().ok());
        let host = host.map(|it| if it.contains(':') { it.into() } else { format!("{it}:80") });
        if ![address.to_string(), format!("localhost:{port}")].map(Some).contains(&host) {
            let message =
                format!("This dashboard answers only as {address} or localhost:{port}.\n");
            return Err((StatusCode::MISDIRECTED_REQUEST, message));
        }
        let given = request.uri().path().split('/').nth(1).unwrap_or_default();
        if !bool::from(given.as_bytes().ct_eq(self.token.as_bytes())) {
            let message =
                "Open the URL that `kubectl headroom dashboard` printed. It is new each time.\n";
            return Err((StatusCode::FORBIDDEN, message.into()));
        }
        Ok(())
    }
}

pub(super) async fn check(
    State(access): State<Arc<Access>>,
    request: Request,
    next: Next,
) -> Response {
    let mut response = match access.admits(&request) {
        Ok(()) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    };
    response
        .headers_mut()
        .extend(HEADERS.map(|(name, text)| (name, HeaderValue::from_static(text))));
    response
}
