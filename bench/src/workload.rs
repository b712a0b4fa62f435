//! Seeded benchmark logs. Times rise by a millisecond a line, and each line carries its number as `seq`.

use fastrand::Rng;
use jiff::Timestamp;
use serde_json::{Map, Value, json};
use std::io::{self, Write};

/// This is 2026-01-01T00:00:00Z.
const START_MILLISECONDS: i64 = 1_767_225_600_000;
const SERVICES: [&str; 7] = ["checkout", "cart", "search", "auth", "payments", "gateway", "inventory"];
const ROUTES: [&str; 6] = ["/api/v1/orders", "/api/v1/users", "/api/v2/search", "/healthz", "/static/app", "/login"];
const AGENTS: [&str; 3] = ["curl/8.5.0", "Mozilla/5.0 (X11; Linux x86_64) Firefox/131.0", "kube-probe/1.31"];
const CALM: [&str; 5] =
    ["request completed", "cache hit for key", "session refreshed", "commande validée", "queued job"];
const LOUD: [&str; 3] =
    ["upstream \"db-2\" timed out", "connection reset by peer", "panic: nil map\n\tat handler.go:88"];

/// Each has the percentage of records that it is in.
const OPTIONAL_KEYS: [(&str, u8); 12] = [
    ("unit", 90),
    ("code", 85),
    ("caller", 80),
    ("owner", 75),
    ("elapsed_ms", 70),
    ("tenant", 65),
    ("queue", 60),
    ("size", 25),
    ("zone", 20),
    ("cause", 20),
    ("attempt", 15),
    ("peer_service", 10),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Workload {
    /// JSON with 10 or 11 fields, about 260 bytes a line, 2% errors, some escapes and non-ASCII text.
    App,
    /// JSON with 30 fields, two of them nested, and keys in varying order.
    Wide,
    /// `App` lines in the Kubernetes wrapper, one in 1,000 split into two parts.
    Cri,
    /// nginx's combined access log.
    Access,
    /// RFC 5424 messages of about 170 bytes.
    Syslog,
    /// `App` lines with a stack trace, a Windows path and `\u` escapes.
    Escapes,
    /// JSON with 500 fields.
    ManyKeys,
    /// `App` lines with three keys that no other line has.
    NewKeys,
    /// JSON in the Kubernetes wrapper, with 3 keys that are always there and 12 that may be. So it has thousands of layouts.
    Sparse,
}

impl Workload {
    pub const ALL: [Self; 9] = [
        Self::App,
        Self::Wide,
        Self::Cri,
        Self::Access,
        Self::Syslog,
        Self::Escapes,
        Self::ManyKeys,
        Self::NewKeys,
        Self::Sparse,
    ];

    pub fn name(self) -> &'static str {
        ["app", "wide", "cri", "access", "syslog", "escapes", "many-keys", "new-keys", "sparse"][self as usize]
    }

    pub fn write(self, out: impl Write, lines: u64, seed: u64) -> io::Result<()> {
        let (mut out, mut random) = (io::BufWriter::with_capacity(1 << 20, out), Rng::with_seed(seed));
        for seq in 0..lines {
            self.write_record(&mut out, &mut random, seq)?;
        }
        out.flush()
    }

    /// Writes the one record that carries this `seq`. It is two lines where `Cri` splits it.
    pub fn write_record(self, out: &mut impl Write, random: &mut Rng, seq: u64) -> io::Result<()> {
        let time = time_of(seq);
        let mut event = event(random, seq);
        match self {
            Self::App => writeln!(out, "{}", Value::from(event))?,
            Self::Wide | Self::ManyKeys => {
                widen(&mut event, random, seq, if self == Self::Wide { 30 } else { 500 });
                writeln!(out, "{}", Value::from(event))?;
            }
            Self::NewKeys => {
                event.extend((0..3).map(|number| (format!("k{seq}_{number}"), json!(number))));
                writeln!(out, "{}", Value::from(event))?;
            }
            Self::Sparse => writeln!(out, "{time:.9} stdout F {}", Value::from(sparse_event(random, seq)))?,
            Self::Escapes => {
                let frame = |_| format!("\n\tat \"C:\\app\\{}.go\":{}", pick(random, &SERVICES), random.u8(..));
                event["message"] = json!(format!("échec 🔥{}", (0..5).map(frame).collect::<String>()));
                writeln!(
                    out,
                    "{}",
                    Value::from(event).to_string().replace('é', r"\u00e9").replace('🔥', r"\ud83d\udd25")
                )?;
            }
            Self::Syslog => {
                let [service, path, id] =
                    ["service", "path", "request_id"].map(|key| event[key].as_str().unwrap_or_default());
                let (priority, host, words) = (128 + random.u8(3..8), random.u8(..50), pick(random, &CALM));
                writeln!(
                    out,
                    "<{priority}>1 {time:.3} web-{host} {service} {} - - {words} for {path}, id {id}, seq={seq}",
                    1000 + u32::from(host)
                )?;
            }
            Self::Cri => {
                let line = Value::from(event).to_string();
                let cut = if seq % 1000 == 999 { line.floor_char_boundary(100) } else { 0 };
                if cut > 0 {
                    writeln!(out, "{time:.9} stdout P {}", &line[..cut])?;
                }
                writeln!(out, "{time:.9} stdout F {}", &line[cut..])?;
            }
            Self::Access => {
                let [method, path] = ["method", "path"].map(|key| event[key].as_str().unwrap_or_default());
                let (client, size, agent) = (random.u8(..), random.u32(..50_000), pick(random, &AGENTS));
                let (time, status) = (time.strftime("%d/%b/%Y:%H:%M:%S +0000"), &event["status"]);
                writeln!(
                    out,
                    "203.0.113.{client} - - [{time}] \"{method} {path}?seq={seq} HTTP/1.1\" {status} {size} \"-\" \"{agent}\""
                )?;
            }
        }
        Ok(())
    }
}

pub fn time_of(seq: u64) -> Timestamp {
    Timestamp::from_millisecond(START_MILLISECONDS + seq as i64).expect("a time in this century")
}

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

fn event(random: &mut Rng, seq: u64) -> Map<String, Value> {
    let level = match random.u8(..100) {
        0..2 => "ERROR",
        2..8 => "WARN",
        8..30 => "DEBUG",
        _ => "INFO",
    };
    let (messages, statuses): (&[&str], &[u16]) =
        if level == "ERROR" { (&LOUD, &[500, 502, 503]) } else { (&CALM, &[200, 200, 200, 201, 304, 404]) };
    let normal = (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (std::f64::consts::TAU * random.f64()).cos();
    let fields = [
        ("timestamp", json!(format!("{:.3}", time_of(seq)))),
        ("level", json!(level)),
        ("message", json!(format!("{} {}", pick(random, messages), random.u32(..100_000)))),
        ("service", json!(pick(random, &SERVICES))),
        ("method", json!(pick(random, &["GET", "GET", "GET", "POST", "PUT"]))),
        ("path", json!(format!("{}/{}", pick(random, &ROUTES), random.u32(..10_000)))),
        ("status", json!(pick(random, statuses))),
        ("duration_ms", json!(((3.0 + normal).exp() * 100.0).round() / 100.0)),
        ("request_id", json!(format!("{:032x}", random.u128(..)))),
        ("seq", json!(seq)),
    ];
    let client = (random.u8(..10) < 6).then(|| ("client_ip", json!(format!("198.51.100.{}", random.u8(..)))));
    fields.into_iter().chain(client).map(|(key, value)| (key.to_owned(), value)).collect()
}

fn sparse_event(random: &mut Rng, seq: u64) -> Map<String, Value> {
    let always = [
        ("sent_at", json!(time_of(seq).as_nanosecond() as i64)),
        ("text", json!(pick(random, &CALM))),
        ("seq", json!(seq)),
    ];
    let optional = OPTIONAL_KEYS.into_iter().zip(0..).filter_map(|((key, percent), place)| {
        let value = if place % 3 == 1 { json!(random.u32(..10_000)) } else { json!(pick(random, &SERVICES)) };
        (random.u8(..100) < percent).then_some((key, value))
    });
    always.into_iter().chain(optional).map(|(key, value)| (key.to_owned(), value)).collect()
}

fn widen(event: &mut Map<String, Value>, random: &mut Rng, seq: u64, fields: usize) {
    let user =
        json!({ "id": random.u32(..1_000_000), "plan": pick(random, &["free", "pro"]), "beta": seq.is_multiple_of(3) });
    event.insert("user".to_owned(), user);
    event.insert("tags".to_owned(), json!(random.choose_multiple(SERVICES, 2)));
    let mut extras: Vec<usize> = (0..fields - event.len()).collect();
    if seq.is_multiple_of(10) {
        random.shuffle(&mut extras);
    }
    for number in extras {
        let value =
            if number % 2 == 1 { json!(random.u32(..100_000)) } else { json!(format!("value-{}", random.u32(..1000))) };
        event.insert(format!("attr_{number}"), value);
    }
}
