//! Posting to a webhook, without letting it become a way into the tower's own network.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use autopilot_core::Invalid;
use serde::Serialize;
use url::{Host, Url};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_URL_BYTES: usize = 2048;

/// Where a webhook may point.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Reach {
    /// Public addresses only.
    Public,
    /// Anywhere, since whoever runs the tower chose or allowed it.
    Anywhere,
}

/// Reads a webhook's address. No error quotes it, since its path is often a secret.
pub(super) fn parse(text: &str) -> Result<Url, Invalid> {
    autopilot_core::text::check_size("a webhook's address", text, MAX_URL_BYTES)?;
    Url::parse(text.trim())
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or_else(|| Invalid("a webhook's address starts with https:// or http://".into()))
}

/// The addresses of `url`'s host, if all of them are public.
pub(super) async fn public_addresses(url: &Url) -> Result<Vec<SocketAddr>, Invalid> {
    let host = url.host_str().unwrap_or_default();
    let port = url.port_or_known_default().unwrap_or_default();
    let addresses: Vec<SocketAddr> = match url.host() {
        Some(Host::Ipv4(address)) => vec![(address, port).into()],
        Some(Host::Ipv6(address)) => vec![(address, port).into()],
        _ => tokio::net::lookup_host((host, port)).await.map(Iterator::collect).unwrap_or_default(),
    };
    // One answer for both, or the error would tell which names exist inside.
    if addresses.is_empty() || !addresses.iter().all(|address| is_public(address.ip())) {
        return Err(Invalid(format!(
            "`{host}` has no public address: check the name, or ask the tower's admin to add it to `webhook_hosts` under [relay]"
        )));
    }
    Ok(addresses)
}

/// Posts `body` once. Redirects aren't followed, and the reply's body isn't read.
pub(super) async fn post(url: &Url, reach: Reach, body: &impl Serialize) -> Result<(), String> {
    let describe = |error: reqwest::Error| autopilot_store_mcp::describe_error(&error);
    let mut client =
        reqwest::Client::builder().timeout(TIMEOUT).redirect(reqwest::redirect::Policy::none());
    if url.scheme() == "http" {
        client = client.tls_certs_only([]);
    }
    if reach == Reach::Public {
        // A second look-up, ours or a proxy's, could give an address that wasn't checked.
        let addresses = public_addresses(url).await.map_err(|invalid| invalid.0)?;
        client = client.no_proxy().resolve_to_addrs(url.host_str().unwrap_or_default(), &addresses);
    }
    let request = client.build().map_err(describe)?.post(url.clone()).json(body);
    match request.send().await.map_err(describe)?.status() {
        status if status.is_success() => Ok(()),
        status => Err(format!("the webhook answered {status}")),
    }
}

fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => {
            let special = matches!(
                address.octets(),
                [0 | 224.., ..] | [100, 64..128, ..] | [192, 0, 0, _] | [198, 18 | 19, ..]
            );
            !(special
                || address.is_private()
                || address.is_loopback()
                || address.is_link_local()
                || address.is_documentation())
        }
        // Global unicast, less the ranges that tunnel to an IPv4 address or are set aside.
        IpAddr::V6(address) => match address.segments() {
            [0x2001, ..0x200 | 0xdb8, ..] | [0x2002, ..] => false,
            [first, ..] => (0x2000..0x4000).contains(&first),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_globally_routed_addresses_are_public() {
        let public = |text: &str| is_public(text.parse().unwrap());
        for address in [
            "0.0.0.0",
            "10.1.2.3",
            "100.64.0.1",
            "127.0.0.2",
            "169.254.7.7",
            "172.16.0.1",
            "192.168.1.1",
            "255.255.255.255",
            "::",
            "::1",
            "::ffff:10.1.2.3",
            "64:ff9b::a01:203",
            "2002:a01:203::",
            "fd12::1",
            "fe80::1",
        ] {
            assert!(!public(address), "{address}");
        }
        assert!(["100.128.0.1", "172.32.0.1", "2a00::1"].into_iter().all(public));
    }
}
