//! Asks a cloud's metadata service. A request is never proxied or redirected, since only this host
//! may see the service's tokens.

use super::http::{Body, client_builder, is_temporary, masked, transport_error};
use super::runtime::block_on;
use crate::types::{Context, Error, Result};
use reqwest::{Method, Response, header, redirect::Policy};
use std::time::Duration;
use url::Url;

const MAX_REPLY: usize = 1 << 20;

/// Makes one short request, and returns the trimmed reply.
pub fn ask(
    method: Method,
    url: &Url,
    headers: &[(&str, &str)],
    time_limit: Duration,
) -> Result<String> {
    block_on(async {
        let client = client_builder()
            .no_proxy()
            .tls_certs_only([])
            .redirect(Policy::none())
            .timeout(time_limit)
            .build()
            .cannot("set up the HTTP client")?;
        let mut request = client.request(method.clone(), url.clone());
        if method == Method::PUT {
            request = request.header(header::CONTENT_LENGTH, 0);
        }
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        let sent = request.send().await;
        let response = sent.map_err(|error| transport_error(url, error))?;
        read_reply(url, response).await
    })
}

async fn read_reply(url: &Url, response: Response) -> Result<String> {
    let name = masked(url);
    let status = response.status();
    if !status.is_success() {
        let message = format!("{name} answered {status}");
        if is_temporary(status) {
            return Err(Error::temporary(message));
        }
        return Err(Error::failed(message));
    }
    let mut body = Body::new(url, response, 0);
    let mut bytes = Vec::new();
    while let Some(chunk) = body.chunk().await? {
        bytes.extend(chunk);
        if bytes.len() > MAX_REPLY {
            return Err(Error::failed(format!("{name} sent an endless reply")));
        }
    }
    Ok(String::from_utf8_lossy(&bytes).trim().to_owned())
}
