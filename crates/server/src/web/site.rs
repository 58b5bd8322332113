//! The names that the tower goes by, and the pages that may call it.

use std::net::{IpAddr, SocketAddr};

use autopilot_core::text::excerpt;
use http::uri::Authority;
use http::{HeaderMap, StatusCode, header};

use crate::{ApiError, ApiResult, Settings};

#[derive(Debug)]
pub(crate) struct Site {
    /// The scheme and address that the tower listens on.
    own_url: String,
    scheme: &'static str,
    public_url: Option<String>,
    /// Names besides `localhost` and addresses. `None` admits every name.
    hosts: Option<Vec<String>>,
    origins: Vec<String>,
}

impl Site {
    pub(crate) fn new(settings: &Settings, address: SocketAddr) -> Self {
        let scheme = if settings.tls.is_some() { "https" } else { "http" };
        let own_url = if address.ip().is_unspecified() {
            format!("{scheme}://localhost:{}", address.port())
        } else {
            format!("{scheme}://{address}")
        };
        let public = settings.public_url.as_ref();
        let hosts: Vec<_> = (settings.allowed_hosts.iter())
            .map(|host| host.parse().map_or(host.clone(), |host: Authority| host.host().to_owned()))
            .chain(public.map(|url| url.host().to_owned()))
            .collect();
        // Whoever opens a tower to the network, and names no host, expects any name of the box to work.
        let any_host = hosts.is_empty() && !address.ip().is_loopback();
        let public_url = public.map(ToString::to_string);
        Self {
            own_url,
            scheme,
            hosts: (!any_host).then_some(hosts),
            origins: settings.allowed_origins.iter().cloned().chain(public_url.clone()).collect(),
            public_url,
        }
    }

    /// Where the tower listens, with no slash at the end.
    pub(crate) fn own_url(&self) -> &str {
        &self.own_url
    }

    /// Where the sender of `headers` finds the tower, with no slash at the end.
    pub(crate) fn base_url(&self, headers: &HeaderMap) -> String {
        let asked = || Some(format!("{}://{}", self.scheme, authority(headers)?));
        self.public_url.clone().or_else(asked).unwrap_or_else(|| self.own_url.clone())
    }

    /// Refuses a request to a name that isn't ours, as after DNS rebinding, or from another site's page.
    pub(super) fn check(&self, headers: &HeaderMap) -> ApiResult<()> {
        let asked = authority(headers)
            .ok_or_else(|| ApiError::bad_request("the request has no valid Host header"))?;
        if !self.goes_by(asked.host()) {
            let host = excerpt(asked.host());
            let message = format!(
                "this tower doesn't go by the name `{host}`: start it with `--public-url https://{host}` or `--allow-host {host}`"
            );
            return Err(ApiError::new(StatusCode::FORBIDDEN, "HOST_NOT_ALLOWED", message));
        }
        let Some(origin) = headers.get(header::ORIGIN) else { return Ok(()) };
        let origin = origin.to_str().unwrap_or_default();
        // Either scheme will do, since a proxy may have ended the TLS.
        let own = origin.strip_prefix("https://").or_else(|| origin.strip_prefix("http://"));
        let listed = |allowed: &String| allowed.trim_end_matches('/').eq_ignore_ascii_case(origin);
        if own.is_some_and(|own| asked == *own) || self.origins.iter().any(listed) {
            return Ok(());
        }
        let message = format!(
            "pages at `{}` may not call this tower: if that is its own address, set `public_url`; else see `allowed_origins`",
            excerpt(origin)
        );
        Err(ApiError::new(StatusCode::FORBIDDEN, "ORIGIN_NOT_ALLOWED", message))
    }

    fn goes_by(&self, host: &str) -> bool {
        let Some(hosts) = &self.hosts else { return true };
        // Nobody can rebind an address, or `localhost`.
        let host = host.trim_end_matches('.');
        host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || host.eq_ignore_ascii_case("localhost")
            || hosts.iter().any(|known| known.eq_ignore_ascii_case(host))
    }
}

fn authority(headers: &HeaderMap) -> Option<Authority> {
    let authority = Authority::try_from(headers.get(header::HOST)?.as_bytes()).ok()?;
    (!authority.as_str().contains('@')).then_some(authority)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tower_open_to_the_network_takes_any_name_until_one_is_set() {
        let address = "0.0.0.0:3000".parse().unwrap();
        let open = Site::new(&Settings::default(), address);
        assert!(open.goes_by("team-box"));
        assert_eq!(open.own_url(), "http://localhost:3000");

        let allowed_hosts = vec!["Tower.Example:3000".to_owned()];
        let named = Site::new(&Settings { allowed_hosts, ..Settings::default() }, address);
        let hosts = ["tower.example.", "[::1]", "192.0.2.7", "team-box"];
        assert_eq!(hosts.map(|host| named.goes_by(host)), [true, true, true, false]);
    }
}
