//! Which hosts are this machine.

use std::net::IpAddr;

/// Whether traffic to `host`, a name or an address, stays on this machine.
pub fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse().is_ok_and(|address: IpAddr| address.is_loopback())
}
