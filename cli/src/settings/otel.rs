//! OpenTelemetry's environment variables. Flags win over them. The errors never quote a value.

use crate::environment::variable;
use lograil_engine::command::OutputSetting;
use lograil_engine::{Compression, Output, Target};
use percent_encoding::percent_decode_str;
use std::path::PathBuf;
use std::time::Duration;

/// The name that is set and its value. The one for logs wins.
fn exporter(suffix: &str) -> Option<(String, String)> {
    ["LOGS_", ""].into_iter().find_map(|signal| {
        let name = format!("OTEL_EXPORTER_OTLP_{signal}{suffix}");
        variable(&name).map(|value| (name, value))
    })
}

/// Whether this value of `--to` leaves the URL to the environment.
pub(crate) fn gives_target(to: &str) -> bool {
    matches!(to, "otlp" | "otlp-grpc")
}

/// The target of `--to otlp` or `--to otlp-grpc` with no URL.
pub(crate) fn target(to: &str) -> Result<Target, String> {
    let is_grpc = to == "otlp-grpc"
        || match exporter("PROTOCOL") {
            Some((name, value)) if value != "http/protobuf" && value != "grpc" => {
                return Err(format!("{name} must be http/protobuf or grpc"));
            }
            protocol => protocol.is_some_and(|(_, value)| value == "grpc"),
        };
    Ok(match (exporter("ENDPOINT"), is_grpc) {
        (None, false) => Target::Otlp("http://localhost:4318".to_owned()),
        (None, true) => Target::OtlpGrpc("http://localhost:4317".to_owned()),
        (Some((name, url)), false) if name.contains("LOGS") => Target::Otlp(url),
        (Some((_, url)), false) => Target::Otlp(format!("{}/v1/logs", url.trim_end_matches('/'))),
        (Some((_, url)), true) if url.contains("://") => Target::OtlpGrpc(url),
        (Some((_, address)), true) => {
            let is_plain = exporter("INSECURE").is_some_and(|(_, value)| value.eq_ignore_ascii_case("true"));
            Target::OtlpGrpc(format!("{}://{address}", if is_plain { "http" } else { "https" }))
        }
    })
}

/// Fills in what the flags left open. `otlp_outputs` counts all the OTLP outputs of the run.
pub(crate) fn complete(output: &mut Output, to: &str, otlp_outputs: usize) -> Result<(), String> {
    // Credentials go only to the server that they must be meant for.
    let gets_credentials = otlp_outputs == 1 || gives_target(to);
    // The exporter specification adds no path to the endpoint for logs.
    output.exact_url = gives_target(to)
        && matches!(output.target, Target::Otlp(_))
        && exporter("ENDPOINT").is_some_and(|(name, _)| name.contains("LOGS"));

    const ATTRIBUTES: &str = "OTEL_RESOURCE_ATTRIBUTES";
    let mut resource = pairs(variable(ATTRIBUTES).map(|list| (ATTRIBUTES.to_owned(), list)))?;
    resource.extend(variable("OTEL_SERVICE_NAME").map(|name| ("service.name".to_owned(), name)));
    output.resource.splice(..0, resource);

    let mut headers = pairs(exporter("HEADERS").filter(|_| gets_credentials))?;
    headers.retain(|(name, _)| output.headers.iter().all(|(own, _)| !own.eq_ignore_ascii_case(name)));
    output.headers.extend(headers);

    if let (None, Some((name, value))) = (output.compression, exporter("COMPRESSION")) {
        output.compression = Some(match value.to_lowercase().as_str() {
            "gzip" => Compression::Gzip,
            "zstd" => Compression::Zstd,
            "none" => Compression::None,
            _ => return Err(format!("{name} must be gzip, zstd or none")),
        });
    }
    if let (None, Some((name, value))) = (output.timeout, exporter("TIMEOUT")) {
        let milliseconds = value.trim().parse().ok().filter(|&milliseconds| milliseconds > 0);
        output.timeout = Some(Duration::from_millis(
            milliseconds.ok_or(format!("{name} must be a number of milliseconds above 0"))?,
        ));
    }
    if output.takes(OutputSetting::CaFile) && gets_credentials {
        let path = |suffix| exporter(suffix).map(|(_, path)| PathBuf::from(path));
        output.ca_file = output.ca_file.take().or(path("CERTIFICATE"));
        if output.client_cert.is_none() {
            output.client_cert = path("CLIENT_CERTIFICATE");
            output.client_key = output.client_key.take().or(path("CLIENT_KEY"));
        }
    }
    Ok(())
}

/// Reads a variable of the form `a=b,c=d`, which is percent-encoded.
fn pairs(variable: Option<(String, String)>) -> Result<Vec<(String, String)>, String> {
    let (name, list) = variable.unwrap_or_default();
    let decode = |text: &str| percent_decode_str(text.trim()).decode_utf8_lossy().into_owned();
    let pair = |item: &str| {
        item.split_once('=').map(|(key, value)| (decode(key), decode(value))).filter(|(key, _)| !key.is_empty())
    };
    let items = list.split(',').filter(|item| !item.trim().is_empty());
    items.map(pair).collect::<Option<_>>().ok_or_else(|| format!("{name} must look like a=b,c=d"))
}
