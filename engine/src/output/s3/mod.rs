//! An archive in an S3 bucket.

mod bucket;
mod client;
mod credentials;
mod profile;

use super::kind::{OutputRole, PipelineFacts};
use super::layouts::LayoutPlan;
use super::paths;
use super::rolling::{Archive, Rolling, RollingOutput};
use super::routes::{RouteRules, Routes};
use super::template::Template;
use crate::base::error::Error;
use crate::config::{Compression, Layout, Output};
use crate::net::client::remote::{HTTP, Remote};
use bucket::{BucketPlan, BucketStore};
use credentials::CredentialSource;
use profile::{Profile, variable};
use rusty_s3::{Bucket, UrlStyle};
use std::sync::Arc;

/// A key has 1,024 bytes at most, and ends in a file's name.
const ROUTES: RouteRules = RouteRules { longest_route: 1024 - 80, ..paths::ROUTES };

pub(super) fn plan(url: &str, output: &Output, pipeline: &PipelineFacts) -> Result<RollingOutput, Error> {
    let malformed = || Error::invalid("target", "the target must look like s3://BUCKET/PREFIX/");
    let place = url.strip_prefix("s3://").ok_or_else(malformed)?;
    let (name, prefix) = place.split_once('/').unwrap_or((place, ""));
    let is_plain = |character: char| character.is_ascii_alphanumeric() || "-._".contains(character);
    if name.is_empty() || !name.chars().all(is_plain) {
        return Err(malformed());
    }
    let prefix = if prefix.is_empty() || prefix.ends_with('/') { prefix.to_owned() } else { format!("{prefix}/") };
    if prefix.split_terminator('/').any(|part| matches!(part, "" | "." | "..")) {
        return Err(Error::invalid("target", "a part of the prefix is empty, or only dots"));
    }
    let template = Template::parse(&prefix, &pipeline.rows)
        .map_err(|reason| Error::invalid("target", format!("the prefix is no usable template: {reason}")))?;

    let mut with_defaults = output.clone();
    if !matches!(output.layout, Some(Layout::Parquet | Layout::Arrow)) {
        with_defaults.compression.get_or_insert(Compression::Gzip);
    }
    let layout = LayoutPlan::new(&with_defaults, pipeline, OutputRole::Ships)?;

    let region = (output.s3_region.clone().or_else(|| variable("AWS_REGION")))
        .or_else(|| variable("AWS_DEFAULT_REGION"))
        .or_else(|| Profile::read().ok()?.get("region"))
        .unwrap_or_else(|| "us-east-1".to_owned());
    if !region.chars().all(is_plain) {
        return Err(Error::invalid("s3_region", "it must look like eu-west-1"));
    }
    let bucket = bucket_at(name, &region, output)?;
    let plan = Arc::new(BucketPlan {
        remote: Arc::new(Remote::new(bucket.base_url().as_str(), HTTP, output)?),
        credentials: CredentialSource::new(output, &region)?,
        bucket,
        root: template.fixed_directory(),
        extension: layout.extension(),
    });
    let archive = Archive {
        name: format!("s3=s3://{name}/{prefix}"),
        routes: Some(Routes::new(template, ROUTES, output)?),
        staging: pipeline.state_dir.clone().unwrap_or_else(std::env::temp_dir),
        exclusive_file: None,
        rolling: Rolling::ByDefault,
        open: Box::new(move || Ok(Box::new(BucketStore::open(plan.clone())?))),
    };
    RollingOutput::new(archive, layout, output)
}

fn bucket_at(name: &str, region: &str, output: &Output) -> Result<Bucket, Error> {
    let named =
        output.s3_endpoint.clone().or_else(|| variable("AWS_ENDPOINT_URL_S3")).or_else(|| variable("AWS_ENDPOINT_URL"));
    // Amazon's certificates don't cover a bucket with a dot in its name, and other stores seldom have a host for each.
    let style = if named.is_some() || name.contains('.') { UrlStyle::Path } else { UrlStyle::VirtualHost };
    let endpoint = named.unwrap_or_else(|| amazon_endpoint("s3", region));
    let bucket = endpoint.parse().ok().and_then(|url| Bucket::new(url, style, name.to_owned(), region.to_owned()).ok());
    bucket.ok_or_else(|| Error::invalid("s3_endpoint", "it must look like http://HOST:PORT or https://HOST:PORT"))
}

fn amazon_endpoint(service: &str, region: &str) -> String {
    format!("https://{service}.{region}.amazonaws.com{}", if region.starts_with("cn-") { ".cn" } else { "" })
}
