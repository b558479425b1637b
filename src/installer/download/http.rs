//! The two HTTP clients: one for downloads, and one for a cloud's metadata service.
//!
//! Nothing else sends an HTTP request.

use super::pace::{self, Pace};
use crate::sys::resolver::HostResolver;
use crate::sys::runtime::block_on;
use crate::sys::{credentials, files};
use crate::types::{Context, Error, Result, Span, causes, text};
use reqwest::{
    Certificate, Client, ClientBuilder, Method, NoProxy, Proxy, Response, StatusCode, header,
};
use rustls::CertificateError;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use tokio::time::{timeout, timeout_at};
use url::Url;

const MAX_CA_FILE: u64 = 4 << 20;
const MAX_METADATA_REPLY: usize = 1 << 20;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// How errors name a URL.
fn masked(url: &Url) -> String {
    credentials::masked(url.as_str())
}

/// How downloads reach their server.
#[derive(Debug, Clone, Default)]
pub struct HttpOptions {
    /// Without this, the environment's proxy variables count.
    pub proxy: Option<String>,
    /// A PEM file of certificate authorities to trust beside the usual ones.
    pub ca_cert: Option<PathBuf>,
}

/// A file, or the way in which the source said that it has none.
pub type Found<T> = std::result::Result<T, Missing>;

#[derive(Debug, Clone, Copy)]
pub enum Missing {
    NotThere,
    /// A bucket that may not be listed answers 403 also for a file that is not there.
    Forbidden,
}

impl Missing {
    /// Adds the other possible cause to an error that says that the file is not there.
    pub fn explain(self, mut error: Error) -> Error {
        if let Self::Forbidden = self {
            error.message += " (the server answered 403 Forbidden)";
            let hint = error.hint.take().unwrap_or("check the address".into());
            return error.hint(format!(
                "{hint}; or else this host lacks permission to read it"
            ));
        }
        error
    }
}

/// Fetches repository files and packages.
#[derive(Debug, Clone)]
pub struct Downloader(Client);

impl Downloader {
    pub fn new(options: &HttpOptions) -> Result<Self> {
        // These roots join the system's, so that a host with no CA store works.
        let mut roots: Vec<_> = webpki_root_certs::TLS_SERVER_ROOT_CERTS
            .iter()
            .filter_map(|root| Certificate::from_der(root).ok())
            .collect();
        if let Some(path) = &options.ca_cert {
            roots.extend(read_certificates(path)?);
        }
        let mut builder = client_builder()
            .tls_certs_merge(roots)
            // After a redirect, this header would give our query to the next server.
            .referer(false)
            .connect_timeout(CONNECT_TIMEOUT);
        if let Some(proxy) = &options.proxy {
            let proxy = Proxy::all(proxy)
                .map_err(|_| Error::usage("--proxy is not a URL like http://proxy.example:3128"))?;
            builder = builder.proxy(proxy.no_proxy(NoProxy::from_env()));
        }
        Ok(Self(builder.build().cannot("set up the HTTP client")?))
    }

    /// Asks for the file from `offset` on.
    pub async fn get(&self, url: &Url, offset: u64) -> Result<Found<Body>> {
        let mut request = self.0.get(url.clone());
        if offset > 0 {
            request = request.header(header::RANGE, format!("bytes={offset}-"));
        }
        let Ok(sent) = timeout(pace::WINDOW, request.send()).await else {
            let cause = format!("no answer within {}", Span(pace::WINDOW));
            return Err(too_slow(url, &cause));
        };
        let response = sent.map_err(|error| transport_error(url, error))?;
        match response.status() {
            StatusCode::OK => Ok(Ok(Body::new(url, response, 0))),
            StatusCode::PARTIAL_CONTENT => Ok(Ok(Body::new(url, response, offset))),
            StatusCode::RANGE_NOT_SATISFIABLE if offset > 0 => Box::pin(self.get(url, 0)).await,
            StatusCode::NOT_FOUND | StatusCode::GONE => Ok(Err(Missing::NotThere)),
            StatusCode::FORBIDDEN => Ok(Err(Missing::Forbidden)),
            status => Err(status_error(url, status)),
        }
    }
}

/// A reply that is being received.
pub struct Body {
    url: Url,
    response: Response,
    pace: Pace,
    /// Where in the file this body starts: at the offset asked for, or at 0.
    pub start: u64,
}

impl Body {
    fn new(url: &Url, response: Response, start: u64) -> Self {
        Self {
            url: url.clone(),
            response,
            pace: Pace::starting_at(Instant::now()),
            start,
        }
    }

    /// How many bytes the server says that it will send.
    pub fn length(&self) -> Option<u64> {
        self.response.content_length()
    }

    /// The next bytes, or `None` at the end. A server below the least speed is an error.
    pub async fn chunk(&mut self) -> Result<Option<tough::Bytes>> {
        let deadline = self.pace.deadline().into();
        let Ok(received) = timeout_at(deadline, self.response.chunk()).await else {
            let cause = format!("it arrives slower than {}", pace::LEAST_SPEED);
            return Err(too_slow(&self.url, &cause));
        };
        let chunk = received.map_err(|error| transport_error(&self.url, error))?;
        if let Some(bytes) = &chunk {
            self.pace.record(bytes.len() as u64, Instant::now());
        }
        Ok(chunk)
    }
}

/// Makes one short request to a cloud's metadata service, and returns the trimmed reply.
///
/// It is never proxied or redirected, since only this host may see the service's tokens.
pub fn ask_metadata(
    method: Method,
    url: &Url,
    headers: &[(&str, &str)],
    time_limit: Duration,
) -> Result<String> {
    block_on(async {
        let client = client_builder()
            .no_proxy()
            .tls_certs_only([])
            .redirect(reqwest::redirect::Policy::none())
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
        read_metadata_reply(url, response).await
    })
}

async fn read_metadata_reply(url: &Url, response: Response) -> Result<String> {
    let name = masked(url);
    let status = response.status();
    if !status.is_success() {
        let message = format!("{name} answered {status}");
        if is_passing(status) {
            return Err(Error::temporary(message));
        }
        return Err(Error::failed(message));
    }
    let mut body = Body::new(url, response, 0);
    let mut bytes = Vec::new();
    while let Some(chunk) = body.chunk().await? {
        bytes.extend(chunk);
        if bytes.len() > MAX_METADATA_REPLY {
            return Err(Error::failed(format!("{name} sent an endless reply")));
        }
    }
    Ok(String::from_utf8_lossy(&bytes).trim().to_owned())
}

fn client_builder() -> ClientBuilder {
    Client::builder()
        .dns_resolver(HostResolver)
        .user_agent(concat!("rdma-agent/", env!("CARGO_PKG_VERSION")))
}

fn read_certificates(path: &Path) -> Result<Vec<Certificate>> {
    let pem = files::read(path, MAX_CA_FILE)?;
    let certificates = Certificate::from_pem_bundle(&pem).unwrap_or_default();
    if certificates.is_empty() {
        return Err(
            Error::usage(format!("{} holds no PEM certificate", path.display()))
                .hint("--ca-cert takes a file that starts with -----BEGIN CERTIFICATE-----"),
        );
    }
    Ok(certificates)
}

/// What TLS has against the server's certificate, if that is why the request failed.
fn certificate_error<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> Option<&'a CertificateError> {
    if let Some(rustls::Error::InvalidCertificate(refusal)) = error.downcast_ref() {
        return Some(refusal);
    }
    // An I/O error leaves the error that it wraps out of the chain of sources.
    match error.downcast_ref::<std::io::Error>() {
        Some(wrapper) => certificate_error(wrapper.get_ref()?),
        None => certificate_error(error.source()?),
    }
}

/// The error for a request that got no answer, or whose answer broke off.
fn transport_error(url: &Url, error: reqwest::Error) -> Error {
    // reqwest's own message would show the URL with its secrets.
    let error = error.without_url();
    let message = format!("cannot fetch {}: {}", masked(url), causes(&error));
    let clock = format!("this host's clock, which reads {}", text::now());
    match certificate_error(&error) {
        // At first boot the clock may not have been set yet.
        Some(CertificateError::NotValidYet | CertificateError::NotValidYetContext { .. }) => {
            Error::temporary(message).hint(format!("set {clock}, and try again"))
        }
        Some(CertificateError::Expired | CertificateError::ExpiredContext { .. }) => {
            Error::untrusted(message).hint(format!("tell the server's owner, or correct {clock}"))
        }
        Some(_) => Error::untrusted(message)
            .hint("for a private certificate authority, pass --ca-cert FILE"),
        None => Error::temporary(message)
            .hint("check the address and the proxy settings, then try again"),
    }
}

fn too_slow(url: &Url, cause: &str) -> Error {
    Error::temporary(format!("cannot fetch {}: {cause}", masked(url)))
        .hint("check the server and the link to it, or name another mirror")
}

fn status_error(url: &Url, status: StatusCode) -> Error {
    let message = format!("cannot fetch {}: the server answered {status}", masked(url));
    if is_passing(status) {
        return Error::temporary(message).hint("try again later");
    }
    Error::failed(message).hint("check the address and its credentials")
}

/// Whether the server may answer otherwise in a moment.
fn is_passing(status: StatusCode) -> bool {
    let is_busy = [StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_MANY_REQUESTS].contains(&status);
    is_busy || (status.is_server_error() && status != StatusCode::NOT_IMPLEMENTED)
}
