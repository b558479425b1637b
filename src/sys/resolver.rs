//! Resolves names with the host's own /etc/hosts and /etc/resolv.conf.
//!
//! A static binary cannot use glibc's resolver, and reqwest's turns to Google's servers while
//! resolv.conf lists none. This one reads both files for each name, since at first boot DHCP may
//! write them between two tries.

use hickory_resolver::TokioResolver;
use hickory_resolver::config::{LookupIpStrategy, ResolverConfig};
use hickory_resolver::net::runtime::TokioRuntimeProvider;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use std::error::Error;
use std::net::{IpAddr, SocketAddr};

pub struct HostResolver;

async fn look_up(name: &str) -> Result<Vec<IpAddr>, Box<dyn Error + Send + Sync>> {
    let (mut builder, why_no_server) = match TokioResolver::builder_tokio() {
        Ok(builder) => (builder, None),
        // /etc/hosts still counts.
        Err(error) => {
            let no_servers = ResolverConfig::from_parts(None, Vec::new(), Vec::new());
            let runtime = TokioRuntimeProvider::default();
            let builder = TokioResolver::builder_with_config(no_servers, runtime);
            (builder, Some(error))
        }
    };
    builder.options_mut().ip_strategy = LookupIpStrategy::Ipv6AndIpv4;
    let found = builder.build()?.lookup_ip(name).await;
    if let (Err(_), Some(why)) = (&found, why_no_server) {
        return Err(format!("/etc/resolv.conf names no DNS server ({why})").into());
    }
    Ok(found?.iter().collect())
}

/// The error is the cause alone.
pub fn addresses_of(name: &str) -> Result<Vec<IpAddr>, String> {
    match super::runtime::block_on(async { Ok(look_up(name).await) }) {
        Ok(found) => found.map_err(|error| error.to_string()),
        Err(error) => Err(error.message),
    }
}

impl Resolve for HostResolver {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let addresses = look_up(name.as_str()).await?.into_iter();
            Ok(Box::new(addresses.map(|ip| SocketAddr::new(ip, 0))) as Addrs)
        })
    }
}
