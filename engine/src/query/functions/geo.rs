//! Places and networks from MMDB files.

use super::{BadArgument, Prepared, Setup, routine};
use crate::query::value::Value;
use maxminddb::PathElement::Key;
use maxminddb::Reader;
use std::fmt::Write;
use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;

pub(in crate::query) type Database = Arc<Reader<Vec<u8>>>;

pub(in crate::query) fn open(path: &Path) -> Result<Database, String> {
    let bytes = std::fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    Reader::from_source(bytes).map(Arc::new).map_err(|error| format!("{} is no MMDB file: {error}", path.display()))
}

pub(super) fn lookup(setup: &Setup<'_>) -> Prepared {
    const FIELDS: [(&str, &[maxminddb::PathElement<'_>]); 8] = [
        ("country", &[Key("country"), Key("iso_code")]),
        ("country_name", &[Key("country"), Key("names"), Key("en")]),
        ("region", &[Key("subdivisions"), maxminddb::PathElement::Index(0), Key("names"), Key("en")]),
        ("city", &[Key("city"), Key("names"), Key("en")]),
        ("latitude", &[Key("location"), Key("latitude")]),
        ("longitude", &[Key("location"), Key("longitude")]),
        ("asn", &[Key("autonomous_system_number")]),
        ("org", &[Key("autonomous_system_organization")]),
    ];
    let databases = setup.resources.geo.clone();
    if databases.is_empty() {
        return Err(BadArgument(0, "geo_lookup needs an MMDB file; give one with --geo".into()));
    }
    routine(move |args, out| {
        let address = args[0].text()?.parse::<IpAddr>().ok()?.to_canonical();
        let entries: Vec<_> = databases.iter().filter_map(|database| database.lookup(address).ok()).collect();
        for (name, path) in FIELDS {
            if let Some(value) = entries.iter().find_map(|entry| entry.decode_path::<serde_json::Value>(path).ok()?) {
                write!(out, "{}\"{name}\":{value}", if out.is_empty() { '{' } else { ',' }).ok()?;
            }
        }
        (!out.is_empty()).then(|| out.push('}'))?;
        Some(Value::Json(out))
    })
}
