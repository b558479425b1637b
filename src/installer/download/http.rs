//! The HTTP client for downloads, and the words for a request that fails.

use super::credentials::Credentials;
use super::pace::{self, Pace};
use super::{proxy, tls};
use crate::sys::{credentials, resolver};
use crate::types::{Context, Error, Result, Span, causes, text};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Client, ClientBuilder, Response, StatusCode, header};
use reqwest::{header::HeaderMap, redirect::Policy};
use rustls::CertificateError;
use std::collections::HashMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use tokio::time::{timeout, timeout_at};
use url::{Origin, Url};

/// This includes the lookup, which waits 5 s for each DNS server that is silent.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_REDIRECTS: usize = 50;
/// How long a token is used before the helper is asked again.
const TOKEN_REUSE: Duration = Duration::from_secs(10);

/// How errors name a URL.
pub(super) fn masked(url: &Url) -> String {
    credentials::masked(url.as_str())
}

/// How downloads reach their server.
#[derive(Debug, Clone, Default)]
pub struct HttpOptions {
    /// Without this, the environment's proxy variables count.
    pub proxy: Option<String>,
    /// A PEM file of certificate authorities to trust beside the usual ones.
    pub ca_cert: Option<PathBuf>,
    pub credentials: Credentials,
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

/// When the helper was asked, and the header that it gave.
type Token = (Instant, Option<header::HeaderValue>);

/// Fetches repository files and packages.
#[derive(Debug, Clone)]
pub struct Downloader {
    /// It has the client certificate, and so follows no redirect away from the mirror.
    client: Client,
    /// For the servers that a mirror redirects to.
    stranger: Client,
    credentials: Credentials,
    tokens: Arc<Mutex<HashMap<Origin, Token>>>,
    /// The servers that have asked to be left alone, until when, and what they answered.
    resting: Arc<Mutex<HashMap<Origin, (Instant, StatusCode)>>>,
}

impl Downloader {
    pub fn new(options: &HttpOptions) -> Result<Self> {
        let build = |tls: rustls::ClientConfig, redirects| {
            let mut builder = client_builder()
                .tls_backend_preconfigured(tls)
                .redirect(redirects)
                // After a redirect, this header would give our query to the next server.
                .referer(false)
                .no_proxy()
                .connect_timeout(CONNECT_TIMEOUT);
            for proxy in proxy::proxies(options.proxy.as_deref())? {
                builder = builder.proxy(proxy);
            }
            builder.build().cannot("set up the HTTP client")
        };
        let within_origin = Policy::custom(|attempt| match attempt.previous().first() {
            Some(first) if first.origin() != attempt.url().origin() => attempt.stop(),
            _ => Policy::limited(MAX_REDIRECTS).redirect(attempt),
        });
        let tls = tls::client_config(options.ca_cert.as_deref())?;
        Ok(Self {
            client: build(
                options.credentials.add_certificate_to(tls.clone())?,
                within_origin,
            )?,
            stranger: build(tls, Policy::limited(MAX_REDIRECTS))?,
            credentials: options.credentials.clone(),
            tokens: Arc::default(),
            resting: Arc::default(),
        })
    }

    fn authorization_for(&self, url: &Url) -> Result<Option<header::HeaderValue>> {
        let mut tokens = self.tokens.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, token)) = tokens
            .get(&url.origin())
            .filter(|(since, _)| since.elapsed() < TOKEN_REUSE)
        {
            return Ok(token.clone());
        }
        let token = self.credentials.authorization_for(url)?;
        tokens.insert(url.origin(), (Instant::now(), token.clone()));
        Ok(token)
    }

    async fn send(
        &self,
        url: &Url,
        headers: HeaderMap,
        authorization: Option<header::HeaderValue>,
    ) -> reqwest::Result<Response> {
        let mut for_mirror = headers.clone();
        for_mirror.extend(authorization.map(|value| (header::AUTHORIZATION, value)));
        let response = self
            .client
            .get(url.clone())
            .headers(for_mirror)
            .send()
            .await?;
        let location = response
            .headers()
            .get(header::LOCATION)
            .filter(|_| response.status().is_redirection());
        match location.and_then(|location| {
            response
                .url()
                .join(&String::from_utf8_lossy(location.as_bytes()))
                .ok()
        }) {
            Some(elsewhere) => self.stranger.get(elsewhere).headers(headers).send().await,
            None => Ok(response),
        }
    }

    fn resting(&self) -> MutexGuard<'_, HashMap<Origin, (Instant, StatusCode)>> {
        self.resting.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn require_rested(&self, url: &Url) -> Result<()> {
        let Some(&(until, status)) = self.resting().get(&url.origin()) else {
            return Ok(());
        };
        let Some(left) = until.checked_duration_since(Instant::now()) else {
            return Ok(());
        };
        let mut error = status_error(url, status).hint("try again then, or raise --retry-for");
        error.retry_after = left.as_secs_f64().ceil() as u32;
        error.message += &format!(
            ", and asks for a pause of {}",
            Span::seconds(error.retry_after.into())
        );
        Err(error)
    }

    fn refusal(&self, url: &Url, response: &Response) -> Error {
        let status = response.status();
        let asked = response
            .headers()
            .get(header::RETRY_AFTER)
            .and_then(|value| pause_in(value.to_str().ok()?));
        if let Some(pause) = asked.filter(|_| is_temporary(status)) {
            self.resting()
                .insert(url.origin(), (Instant::now() + pause, status));
        }
        self.require_rested(url)
            .err()
            .unwrap_or_else(|| status_error(url, status))
    }

    /// Asks for the file from `offset` on.
    pub async fn get(&self, url: &Url, offset: u64) -> Result<Found<Body>> {
        self.require_rested(url)?;
        let mut headers = HeaderMap::new();
        // A cache may keep an old timestamp, or the news that there is no next root, for days.
        if url.path().ends_with(".json") {
            headers.insert(
                header::CACHE_CONTROL,
                header::HeaderValue::from_static("max-age=0"),
            );
        }
        if offset > 0 {
            headers.insert(
                header::RANGE,
                format!("bytes={offset}-")
                    .try_into()
                    .cannot("ask for a range")?,
            );
        }
        let Ok(sent) = timeout(
            pace::WINDOW,
            self.send(url, headers, self.authorization_for(url)?),
        )
        .await
        else {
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
            _ => Err(self.refusal(url, &response)),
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
    pub(super) fn new(url: &Url, response: Response, start: u64) -> Self {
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

    /// For how long a cache may go on serving this reply, or has done so, by its headers.
    pub fn cached_for(&self) -> Duration {
        let values = |name| {
            self.response
                .headers()
                .get_all(name)
                .into_iter()
                .filter_map(|value| value.to_str().ok())
        };
        let control = text::join(values(header::CACHE_CONTROL), ",")
            .to_lowercase()
            .replace([' ', '"'], "");
        let directive = |name: &str| control.split(',').find_map(|part| part.strip_prefix(name));
        let allowed = match directive("no-cache").or(directive("no-store")) {
            Some(_) => None,
            None => directive("s-maxage=")
                .or(directive("max-age="))
                .or(values(header::EXPIRES).next()),
        };
        allowed
            .into_iter()
            .chain(values(header::AGE))
            .filter_map(pause_in)
            .max()
            .unwrap_or_default()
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

pub(super) fn client_builder() -> ClientBuilder {
    Client::builder()
        .dns_resolver(HostResolver)
        .user_agent(concat!("rdma-agent/", env!("CARGO_PKG_VERSION")))
}

struct HostResolver;

impl Resolve for HostResolver {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let lookup = tokio::task::spawn_blocking(move || resolver::addresses_of(name.as_str()));
            let addresses = lookup.await??.into_iter();
            Ok(Box::new(addresses.map(|ip| SocketAddr::new(ip, 0))) as Addrs)
        })
    }
}

/// `Retry-After` holds a number of seconds, or a date.
pub fn pause_in(value: &str) -> Option<Duration> {
    let seconds = value.trim().parse::<u32>().ok().or_else(|| {
        let until = jiff::fmt::rfc2822::DateTimeParser::new()
            .parse_timestamp(value)
            .ok()?;
        until.duration_since(text::now()).as_secs().try_into().ok()
    })?;
    Some(Duration::from_secs(seconds.into()))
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
pub(super) fn transport_error(url: &Url, error: reqwest::Error) -> Error {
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
        Some(CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. }) => {
            Error::untrusted(message).hint("use a name that the certificate lists, or have it made again with this one as a subjectAltName")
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
    if is_temporary(status) {
        return Error::temporary(message).hint("try again later");
    }
    Error::failed(message).hint("check the address and its credentials; a private mirror may want --client-cert or --credential-helper")
}

/// Whether the server may answer otherwise in a moment.
pub(super) fn is_temporary(status: StatusCode) -> bool {
    let is_busy = [StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_MANY_REQUESTS].contains(&status);
    is_busy || (status.is_server_error() && status != StatusCode::NOT_IMPLEMENTED)
}
