//! Which tenant a record goes to.

use crate::base::error::Error;
use crate::config::Output;
use crate::output::kind::RowShape;
use crate::output::routes::{Dates, RouteRules, Routes};
use crate::output::template::Template;
use std::sync::Arc;
use ureq_proto::http::HeaderName;

pub(super) const HEADER: HeaderName = HeaderName::from_static("x-scope-orgid");
const LONGEST: usize = 150;

/// A value that Loki would refuse goes to the fallback. Made to fit, it could be another tenant's name.
const ROUTES: RouteRules = RouteRules {
    escape: |out, value, longest| out.extend(if value.len() <= longest && is_tenant(value) { value } else { b"" }),
    longest_name: LONGEST,
    longest_route: LONGEST,
    usual_limit: 1000,
    dates: Dates::Filled,
};

fn is_tenant(name: &[u8]) -> bool {
    (1..=LONGEST).contains(&name.len())
        && name.iter().all(|byte| byte.is_ascii_alphanumeric() || b"!-_.*'()".contains(byte))
        && !matches!(name, b"." | b"..")
}

/// No error quotes the tenant, which some services treat as a secret.
pub(super) fn routes(template: &str, output: &Output, rows: &RowShape) -> Result<Arc<Routes>, Error> {
    let routes = Routes::new(
        Template::parse(template, rows).map_err(|reason| Error::invalid("tenant", reason))?,
        ROUTES,
        output,
    )?;
    if !is_tenant(routes.fallback(0).as_bytes()) {
        return Err(Error::invalid("tenant", "a tenant has up to 150 letters, digits and !-_.*'()"));
    }
    Ok(routes)
}
