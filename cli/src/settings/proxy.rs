//! `--proxy env`: the proxy that the usual variables give for a URL.

use super::values;
use crate::environment::variable;
use lograil_engine::{Output, Target};
use std::net::IpAddr;

/// Reads the value of `--proxy`. With `env` there may be no proxy for this target.
pub(super) fn for_output(value: &str, output: &Output) -> Result<Option<String>, String> {
    if value != "env" {
        return values::secret(value).map(Some);
    }
    let url = match &output.target {
        Target::Otlp(url)
        | Target::OtlpGrpc(url)
        | Target::Loki(url)
        | Target::Elasticsearch(url)
        | Target::Http(url) => url.clone(),
        Target::S3(_) => (output.s3_endpoint.clone().or_else(|| variable("AWS_ENDPOINT_URL_S3")))
            .or_else(|| variable("AWS_ENDPOINT_URL"))
            .unwrap_or_else(|| "https://s3.amazonaws.com".to_owned()),
        _ => return Ok(None),
    };
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    let server =
        rest.split(['/', '?']).next().unwrap_or_default().rsplit('@').next().unwrap_or_default().to_lowercase();
    let either_case = |name: &str| variable(name).or_else(|| variable(&name.to_uppercase()));
    let is_exempt = either_case("no_proxy")
        .unwrap_or_default()
        .to_lowercase()
        .split([',', ' '])
        .any(|entry| covers(entry, &server));
    Ok(either_case(&format!("{scheme}_proxy")).or_else(|| either_case("all_proxy")).filter(|_| !is_exempt))
}

/// An entry is `*`, a domain with all names under it, an address, a network such as `10.0.0.0/8`, or a host with its port.
fn covers(entry: &str, server: &str) -> bool {
    let host = server.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(server, |(host, _)| host);
    let host = host.trim_matches(['[', ']']);
    let bits = |address: &str| match address.parse().ok()? {
        IpAddr::V4(address) => Some((u128::from(address.to_bits()), 32_u32)),
        IpAddr::V6(address) => Some((address.to_bits(), 128)),
    };
    let in_network = || {
        let (network, prefix) = entry.split_once('/')?;
        let ((network, width), (address, own_width)) = (bits(network)?, bits(host)?);
        Some(width == own_width && (network ^ address).unbounded_shr(width.checked_sub(prefix.parse().ok()?)?) == 0)
    };
    let domain = entry.trim_start_matches(['*', '.']);
    let in_domain =
        !domain.is_empty() && host.strip_suffix(domain).is_some_and(|front| front.is_empty() || front.ends_with('.'));
    entry == "*" || entry == server || in_domain || in_network() == Some(true)
}

#[test]
fn an_exemption_covers_a_domain_an_address_a_network_or_one_port() {
    let cases = [
        ("example.com", "logs.example.com:443", true),
        (".example.com", "example.com", true),
        ("example.com", "notexample.com", false),
        ("10.0.0.0/8", "10.2.3.4:3100", true),
        ("10.0.0.0/8", "11.2.3.4:3100", false),
        ("::1", "[::1]:80", true),
        ("loki:3100", "loki:3101", false),
        ("", "loki", false),
    ];
    for (entry, server, expected) in cases {
        assert_eq!(covers(entry, server), expected, "{entry} {server}");
    }
}
