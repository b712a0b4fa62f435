//! Stands in for `geo_lookup` in a build without it.

use super::{BadArgument, Prepared, Setup};
use crate::base::error::Error;
use std::path::Path;

pub(in crate::query) enum Database {}

pub(in crate::query) fn open(_: &Path) -> Result<Database, String> {
    Err(Error::left_out("geo", "geo").to_string())
}

pub(super) fn lookup(setup: &Setup<'_>) -> Prepared {
    match setup.resources.geo.first() {
        Some(database) => match *database {},
        None => Err(BadArgument(0, Error::left_out("sql", "geo").to_string())),
    }
}
