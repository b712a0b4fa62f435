//! URLs and IP addresses.

use super::{BadArgument, Function, MAX_TEXT, Prepared, Setup, plain, prepared, routine};
use crate::query::value::Type::{Bool, Text};
use crate::query::value::Value;
use ipnetwork::IpNetwork;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use std::net::IpAddr;

/// All but what RFC 3986 calls unreserved.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub(super) const TABLE: &[Function] = &[
    plain(&["url_decode"], &[Text], Text, |args, out| {
        out.push_str(&percent_decode_str(args[0].text()?).decode_utf8().ok()?);
        Some(Value::Text(out))
    }),
    plain(&["url_encode"], &[Text], Text, |args, out| {
        out.extend(utf8_percent_encode(args[0].text()?, ESCAPED));
        (out.len() <= MAX_TEXT).then_some(Value::Text(out))
    }),
    prepared(&["cidr_match"], &[Text, Text], Bool, cidr_match),
];

/// The network may be a column, as that of a joined table is.
fn cidr_match(setup: &Setup<'_>) -> Prepared {
    let malformed = |_| BadArgument(1, "this must be a network like '10.0.0.0/8' or '2001:db8::/32'".into());
    let fixed = setup.constants[1].and_then(Value::text).map(str::parse::<IpNetwork>).transpose().map_err(malformed)?;
    routine(move |args, _| {
        let address: IpAddr = args[0].text()?.parse().ok()?;
        let network = fixed.or_else(|| args[1].text()?.parse().ok())?;
        // A server that listens on IPv6 logs an IPv4 client as `::ffff:10.0.0.1`.
        Some(Value::Bool(network.contains(address) || network.contains(address.to_canonical())))
    })
}
