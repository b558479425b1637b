//! Chooses the proxies as curl does, from `--proxy` and the environment.

use crate::types::{Error, Result};
use reqwest::{NoProxy, Proxy};

/// The name in lower case comes first, and an empty value counts as none.
fn variable(name: &str) -> Option<String> {
    let values = [name.into(), name.to_uppercase()].map(|name: String| std::env::var(name).ok());
    values
        .into_iter()
        .flatten()
        .find(|value| !value.trim().is_empty())
}

pub fn proxies(flag: Option<&str>) -> Result<Vec<Proxy>> {
    let exceptions = variable("no_proxy")
        .unwrap_or_default()
        .replace(char::is_whitespace, ",");
    // reqwest would take the star for names only, and not for addresses.
    if exceptions.split(',').any(|entry| entry == "*") {
        return Ok(Vec::new());
    }
    let mut proxies = Vec::new();
    if let Some(url) = flag {
        let unusable = |_| Error::usage("--proxy is not a URL like http://proxy.example:3128");
        proxies.push(Proxy::all(url).map_err(unusable)?);
    } else {
        proxies.extend(variable("http_proxy").and_then(|url| Proxy::http(url).ok()));
        proxies.extend(variable("https_proxy").and_then(|url| Proxy::https(url).ok()));
        proxies.extend(variable("all_proxy").and_then(|url| Proxy::all(url).ok()));
    }
    let with_exceptions = |proxy: Proxy| proxy.no_proxy(NoProxy::from_string(&exceptions));
    Ok(proxies.into_iter().map(with_exceptions).collect())
}
