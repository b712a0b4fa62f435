//! The access logs of HAProxy, Envoy and AWS's load balancers. Each parser gives the rest of its line.

use super::reader::Column::{self, Endpoint, Number, Request, Text};
use super::reader::Reader;
use crate::buffer::{Buffer, Span};
use crate::tape::{Field, Kind};
use alloc::vec::Vec;

/// Reads HAProxy's HTTP and TCP formats: `client:port [time] frontend backend/server timers ...`.
pub fn haproxy(text: &mut Buffer, line: Span, tape: &mut Vec<Field>) -> Option<Span> {
    const HTTP_TIMERS: [&str; 5] = ["request_ms", "queue_ms", "connect_ms", "response_ms", "total_ms"];
    const CONNECTIONS: [&str; 5] =
        ["connections", "frontend_connections", "backend_connections", "server_connections", "retries"];
    let mut reader = Reader::new(text, line, tape);
    let client = reader.word().filter(|_| reader.peek().starts_with(b"["))?;
    reader.text.at(client).contains(&b':').then(|| reader.add_endpoint("client", "client_port", client))?;
    reader.bracketed_timestamp()?;
    reader.columns(&[Text("frontend")])?;
    let backend = reader.take_until(b"/ ");
    reader.skip(b"/")?;
    reader.add_text("backend", backend);
    reader.columns(&[Text("server")])?;
    if reader.optional(|reader| numbers(reader, &HTTP_TIMERS)).is_some() {
        reader.columns(&[Number("status"), Number("bytes"), Text("request_cookie"), Text("response_cookie")])?;
    } else {
        numbers(&mut reader, &["queue_ms", "connect_ms", "total_ms"])?;
        reader.columns(&[Number("bytes")])?;
    }
    reader.columns(&[Text("termination")])?;
    numbers(&mut reader, &CONNECTIONS)?;
    numbers(&mut reader, &["server_queue", "backend_queue"])?;
    for key in ["request_headers", "response_headers"] {
        if reader.skip(b"{").is_some() {
            let headers = reader.take_until(b"}");
            reader.add_text(key, headers);
            reader.skip(b"} ");
        }
    }
    if let Some(request) = reader.quoted() {
        reader.add_request(request);
    }
    Some(reader.rest)
}

/// Reads a word of numbers with slashes between them.
fn numbers(reader: &mut Reader<'_>, keys: &[&str]) -> Option<()> {
    for (index, key) in keys.iter().enumerate() {
        if index > 0 {
            reader.skip(b"/")?;
        }
        let value = Some(reader.take_until(b"/ ")).filter(|value| !value.is_empty())?;
        reader.add_number(key, value)?;
    }
    reader.skip(b" ").or(reader.rest.is_empty().then_some(()))
}

/// Reads Envoy's default format, and Istio's, which has more columns in its middle and at its end.
pub fn envoy(text: &mut Buffer, line: Span, tape: &mut Vec<Field>) -> Option<Span> {
    const DETAILS: [Column; 3] = [Text("details"), Text("termination"), Text("upstream_failure")];
    const AMOUNTS: [Column; 4] =
        [Number("received_bytes"), Number("bytes"), Number("duration_ms"), Number("upstream_ms")];
    const HEADERS: [Column; 5] =
        [Text("forwarded_for"), Text("agent"), Text("request_id"), Text("authority"), Text("upstream")];
    const ISTIO: [Column; 6] = [
        Text("upstream_cluster"),
        Text("upstream_local"),
        Text("downstream_local"),
        Endpoint("client", "client_port"),
        Text("server_name"),
        Text("route"),
    ];
    let mut reader = Reader::new(text, line, tape);
    reader.bracketed_timestamp().filter(|()| reader.peek().starts_with(b"\""))?;
    reader.columns(&[Request, Number("status"), Text("flags")])?;
    let details = (0..=DETAILS.len()).find(|&count| {
        let read = |reader: &mut Reader<'_>| {
            reader.columns(&DETAILS[..count])?;
            reader.columns(&AMOUNTS).filter(|()| reader.peek().starts_with(b"\""))
        };
        reader.optional(read).is_some()
    })?;
    reader.columns(&HEADERS)?;
    if details == DETAILS.len() {
        reader.optional(|reader| reader.columns(&ISTIO));
    }
    Some(reader.rest)
}

/// Reads the logs of application, network and classic load balancers, under the names that AWS gives their fields.
pub fn aws(text: &mut Buffer, line: Span, tape: &mut Vec<Field>) -> Option<Span> {
    let mut reader = Reader::new(text, line, tape);
    let kind = reader.optional(|reader| {
        let kind = reader.take_until(b" ");
        let is_kind = matches!(reader.text.at(kind), b"http" | b"https" | b"h2" | b"grpcs" | b"ws" | b"wss" | b"tls");
        reader.skip(b" ").filter(|()| is_kind)?;
        reader.add("type", kind, Kind::Text);
        Some(kind)
    });
    let is_network = kind.is_some_and(|kind| reader.text.at(kind) == b"tls");
    if is_network {
        reader.columns(&[Text("version")])?;
    } else if kind.is_none() && reader.peek().get(26..28).is_none_or(|end| end != b"Z ") {
        return None;
    }
    reader.timestamp()?;
    reader.skip(b" ")?;
    let (always, newer) = if is_network { (NETWORK, NETWORK_NEWER) } else { (APPLICATION, APPLICATION_NEWER) };
    reader.columns(always)?;
    // The same name as in other access logs lets one query serve them all.
    if let Some(&status) = reader.tape.iter().find(|field| reader.text.at(field.key) == b"elb_status_code") {
        reader.add("status", status.value, status.kind);
    }
    // AWS adds columns at the end from time to time, so a line may have any number of these.
    newer.iter().all(|column| reader.optional(|reader| reader.columns(&[*column])).is_some());
    Some(reader.rest)
}

const APPLICATION: &[Column] = &[
    Text("elb"),
    Endpoint("client", "client_port"),
    Endpoint("target", "target_port"),
    Number("request_processing_time"),
    Number("target_processing_time"),
    Number("response_processing_time"),
    Number("elb_status_code"),
    Number("target_status_code"),
    Number("received_bytes"),
    Number("sent_bytes"),
    Request,
];

const APPLICATION_NEWER: &[Column] = &[
    Text("agent"),
    Text("ssl_cipher"),
    Text("ssl_protocol"),
    Text("target_group_arn"),
    Text("trace_id"),
    Text("domain_name"),
    Text("chosen_cert_arn"),
    Number("matched_rule_priority"),
    Text("request_creation_time"),
    Text("actions_executed"),
    Text("redirect_url"),
    Text("error_reason"),
    Text("target_port_list"),
    Text("target_status_code_list"),
    Text("classification"),
    Text("classification_reason"),
    Text("conn_trace_id"),
];

const NETWORK: &[Column] = &[
    Text("elb"),
    Text("listener"),
    Endpoint("client", "client_port"),
    Endpoint("destination", "destination_port"),
    Number("connection_time"),
    Number("tls_handshake_time"),
    Number("received_bytes"),
    Number("sent_bytes"),
];

const NETWORK_NEWER: &[Column] = &[
    Text("incoming_tls_alert"),
    Text("chosen_cert_arn"),
    Text("chosen_cert_serial"),
    Text("tls_cipher"),
    Text("tls_protocol_version"),
    Text("tls_named_group"),
    Text("domain_name"),
];
