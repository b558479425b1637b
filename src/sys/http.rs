//! HTTP clients. Async stays here and in `repo`, behind `block_on`.

use super::files;
use crate::types::{Context, Error, Result, causes};
use reqwest::{
    Certificate, Client, ClientBuilder, Method, NoProxy, Proxy, Response, StatusCode, header,
};
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;
use tokio::runtime::Runtime;
use url::Url;

const MAX_CA_FILE: u64 = 4 << 20;
const MAX_SMALL_REPLY: usize = 1 << 20;

pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    // One runtime for the process, since pooled connections belong to the one that opened them.
    static RUNTIME: OnceLock<std::io::Result<Runtime>> = OnceLock::new();
    match RUNTIME.get_or_init(|| {
        tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
    }) {
        Ok(runtime) => runtime.block_on(work),
        Err(error) => Err(Error::failed(format!(
            "cannot start the network runtime: {error}"
        ))),
    }
}

/// A URL fit for logs: no password, and no query, which may be a signed token.
pub fn masked(url: &Url) -> String {
    let mut url = url.clone();
    if url.password().is_some() {
        let _ = url.set_password(Some("***"));
    }
    url.set_query(None);
    url.into()
}

fn builder() -> ClientBuilder {
    Client::builder().user_agent(concat!("rdma-agent/", env!("CARGO_PKG_VERSION")))
}

fn transport_error(url: &Url, error: reqwest::Error) -> Error {
    let message = format!(
        "cannot fetch {}: {}",
        masked(url),
        causes(&error.without_url())
    );
    if message.contains("certificate") {
        Error::untrusted(message).hint("for a private certificate authority, pass --ca-cert FILE")
    } else {
        Error::temporary(message).hint("check the address and the proxy settings, then try again")
    }
}

#[derive(Debug, Clone, Default)]
pub struct Options {
    pub proxy: Option<String>,
    pub ca_cert: Option<PathBuf>,
}

/// Fetches repository files and packages.
#[derive(Debug, Clone)]
pub struct Downloader(Client);

pub struct Body {
    url: Url,
    response: Response,
    /// Where in the file this body starts: the offset asked for, or 0.
    pub start: u64,
}

impl Downloader {
    pub fn new(options: &Options) -> Result<Self> {
        // Bundled roots join the system's, so that a host with no CA store works.
        let mut roots: Vec<_> = webpki_root_certs::TLS_SERVER_ROOT_CERTS
            .iter()
            .filter_map(|root| Certificate::from_der(root).ok())
            .collect();
        if let Some(path) = &options.ca_cert {
            let extra =
                Certificate::from_pem_bundle(&files::read(path, MAX_CA_FILE)?).unwrap_or_default();
            if extra.is_empty() {
                return Err(
                    Error::usage(format!("{} holds no PEM certificate", path.display())).hint(
                        "--ca-cert takes a file that starts with -----BEGIN CERTIFICATE-----",
                    ),
                );
            }
            roots.extend(extra);
        }
        let mut client = builder()
            .tls_certs_merge(roots)
            .connect_timeout(Duration::from_secs(10))
            .read_timeout(Duration::from_secs(30));
        if let Some(proxy) = &options.proxy {
            let proxy = Proxy::all(proxy)
                .map_err(|_| Error::usage("--proxy is not a URL like http://proxy.example:3128"))?;
            client = client.proxy(proxy.no_proxy(NoProxy::from_env()));
        }
        client.build().map(Self).cannot("set up the HTTP client")
    }

    /// `None` if the server has no such file. Buckets say that with 403.
    pub async fn get(&self, url: &Url, offset: u64) -> Result<Option<Body>> {
        let mut request = self.0.get(url.clone());
        if offset > 0 {
            request = request.header(header::RANGE, format!("bytes={offset}-"));
        }
        let response = request
            .send()
            .await
            .map_err(|error| transport_error(url, error))?;
        let status = response.status();
        let refusal = format!("cannot fetch {}: the server answered {status}", masked(url));
        match status {
            StatusCode::OK => Ok(Some(Body {
                url: url.clone(),
                response,
                start: 0,
            })),
            StatusCode::PARTIAL_CONTENT => Ok(Some(Body {
                url: url.clone(),
                response,
                start: offset,
            })),
            StatusCode::RANGE_NOT_SATISFIABLE if offset > 0 => Box::pin(self.get(url, 0)).await,
            StatusCode::NOT_FOUND | StatusCode::FORBIDDEN | StatusCode::GONE => Ok(None),
            StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS => {
                Err(Error::temporary(refusal))
            }
            _ if status.is_server_error() => Err(Error::temporary(refusal).hint("try again later")),
            _ => Err(Error::failed(refusal).hint("check the address and its credentials")),
        }
    }
}

impl Body {
    pub fn length(&self) -> Option<u64> {
        self.response.content_length()
    }

    pub async fn chunk(&mut self) -> Result<Option<tough::Bytes>> {
        self.response
            .chunk()
            .await
            .map_err(|error| transport_error(&self.url, error))
    }
}

/// One short exchange with a cloud's metadata service: never proxied and never redirected.
pub fn ask_metadata(
    method: Method,
    url: &Url,
    headers: &[(&str, &str)],
    timeout: Duration,
) -> Result<String> {
    block_on(async {
        let client = builder()
            .no_proxy()
            .tls_certs_only([])
            .redirect(reqwest::redirect::Policy::none())
            .timeout(timeout);
        let mut request = client
            .build()
            .cannot("set up the HTTP client")?
            .request(method.clone(), url.clone());
        if method == Method::PUT {
            request = request.header(header::CONTENT_LENGTH, 0);
        }
        let request = headers.iter().fold(request, |request, (name, value)| {
            request.header(*name, *value)
        });
        let response = request
            .send()
            .await
            .map_err(|error| transport_error(url, error))?;
        if !response.status().is_success() {
            return Err(Error::failed(format!(
                "{} answered {}",
                masked(url),
                response.status()
            )));
        }
        let (mut body, mut bytes) = (
            Body {
                url: url.clone(),
                response,
                start: 0,
            },
            Vec::new(),
        );
        while let Some(chunk) = body.chunk().await? {
            bytes.extend(chunk);
            if bytes.len() > MAX_SMALL_REPLY {
                return Err(Error::failed(format!(
                    "{} sent an endless reply",
                    masked(url)
                )));
            }
        }
        Ok(String::from_utf8_lossy(&bytes).trim().to_owned())
    })
}
