//! Every flag, once. Parsing, `--help`, the man page and the completions all come from this table.

use crate::help;
use crate::options::Options;
use crate::values;
use lograil_engine::{Compression, Format, Layout, Multiline, Output, Start};
use std::path::PathBuf;

type Outcome = Result<(), String>;

#[derive(Clone, Copy)]
pub(crate) enum Takes {
    Nothing(fn(&mut Options)),
    /// Nothing, and turns on a setting of an output.
    Switch(fn(&mut Output, bool)),
    Text(&'static str, fn(&mut Options, &str) -> Outcome),
    Directory(fn(&mut Options, PathBuf)),
    /// The function gets the place of the word among the choices.
    OneOf(&'static str, &'static [&'static str], fn(&mut Options, usize)),
}

#[derive(Clone, Copy)]
pub(crate) struct Flag {
    pub(crate) long: &'static str,
    pub(crate) short: Option<char>,
    /// Set on the first flag of each section of the help.
    pub(crate) section: Option<&'static str>,
    /// The engine's name for it, so that its errors can name the flag.
    pub(crate) setting: &'static str,
    pub(crate) help: &'static str,
    pub(crate) takes: Takes,
}

const fn flag(long: &'static str, takes: Takes, help: &'static str) -> Flag {
    Flag { long, short: None, section: None, setting: "", help, takes }
}

impl Flag {
    const fn short(self, short: char) -> Self {
        Self { short: Some(short), ..self }
    }

    const fn opens(self, section: &'static str) -> Self {
        Self { section: Some(section), ..self }
    }

    const fn sets(self, setting: &'static str) -> Self {
        Self { setting, ..self }
    }

    pub(crate) fn value_name(&self) -> Option<&'static str> {
        match self.takes {
            Takes::Nothing(_) | Takes::Switch(_) => None,
            Takes::Directory(_) => Some("DIR"),
            Takes::Text(name, _) | Takes::OneOf(name, ..) => Some(name),
        }
    }
}

fn set<T>(place: &mut T, value: Result<impl Into<T>, String>) -> Outcome {
    value.map(|value| *place = value.into())
}

fn add<T: From<String>>(list: &mut Vec<T>, text: &str) -> Outcome {
    list.push(text.to_owned().into());
    Ok(())
}

use Takes::{Directory, Nothing, OneOf, Switch, Text};

#[rustfmt::skip]
pub(crate) const FLAGS: &[Flag] = &[
    flag("match", Text("RE", |o, text| add(&mut o.pipeline.matches, text)),
        "Keep records that match this regex. Given more than once, any may match.")
        .short('m').sets("matches").opens("Filtering"),
    flag("exclude", Text("RE", |o, text| add(&mut o.pipeline.excludes, text)),
        "Drop records that match this regex. Repeatable.")
        .short('x').sets("excludes"),
    flag("ignore-case", Nothing(|o| o.pipeline.ignore_case = true),
        "Ignore case in -m, -x and -e.")
        .short('i'),
    flag("after-context", Text("N", |o, text| set(&mut o.after, values::number::<usize>(text))),
        "Also keep N records after each match.")
        .short('A'),
    flag("before-context", Text("N", |o, text| set(&mut o.before, values::number::<usize>(text))),
        "Also keep N records before each match.")
        .short('B'),
    flag("context", Text("N", |o, text| set(&mut o.context, values::number::<usize>(text))),
        "Also keep N records before and after each match.")
        .short('C'),

    flag("since", Text("TIME", |o, text| set(&mut o.since, Ok(text.to_owned()))),
        "Keep records from this time on. TIME is an age (10m, 1h30m, 2d), a date (2026-01-31), a time today (14:30), \
         or a date and time (2026-01-31T14:30:00Z).")
        .opens("Time"),
    flag("until", Text("TIME", |o, text| set(&mut o.until, Ok(text.to_owned()))),
        "Keep records from before this time. Following ends once it has passed.")
        .sets("until"),
    flag("tz", Text("ZONE", |o, text| set(&mut o.pipeline.time_zone, Ok(text.to_owned()))),
        "The zone of times that name none, and of the times shown: UTC, Europe/Paris, +02:00. Default: local.")
        .sets("time_zone"),
    flag("time-format", Text("FORMAT", |o, text| set(&mut o.pipeline.time_format, Ok(text.to_owned()))),
        "How the log spells its times, if lograil can't tell. Takes strptime's codes, as in '%d.%m.%Y %H:%M:%S'.")
        .sets("time_format"),
    flag("no-bisect", Nothing(|o| o.pipeline.bisect = false),
        "Read all of a large file for --since or --until, even if it looks to be in time order."),
    flag("sort", Nothing(|o| o.pipeline.sort = true),
        "Merge the sources by time. When following, records wait 250 ms for earlier ones.")
        .sets("sort"),

    flag("where", Text("EXPR", |o, text| add(&mut o.pipeline.conditions, text)),
        "Keep records for which this SQL condition holds. Given more than once, all must.")
        .sets("conditions").opens("SQL"),
    flag("sql", Text("QUERY", |o, text| match o.pipeline.sql.replace(text.to_owned()) {
        None => Ok(()),
        Some(_) => Err("give one query; WITH can chain several".to_owned()),
    }), "Run this SELECT on the table logs, which holds the records that pass the other filters.")
        .sets("sql"),
    flag("table", Text("NAME=FILE", |o, text| values::table(text).map(|table| o.pipeline.tables.push(table))),
        "A CSV or JSON-lines file for the query to join. It is read again when it changes. Repeatable.")
        .sets("tables"),
    flag("geo", Text("FILE", |o, text| add(&mut o.pipeline.geo, text)),
        "An MMDB file for geo_lookup. Repeatable, as for cities and ASNs.")
        .sets("geo"),
    flag("lateness", Text("DURATION", |o, text| set(&mut o.pipeline.lateness, values::duration(text))),
        "When following, how long after its end a time window still takes records. Default: 5s."),

    flag("no-follow", Nothing(|o| o.pipeline.follow = false),
        "Read from the start to the end, and exit.")
        .opens("Reading"),
    flag("lines", Text("N", |o, text| set(&mut o.pipeline.start, values::number(text).map(Start::LastLines))),
        "Start at each file's last N lines, counted before filtering. Default: 10 when following to stdout.")
        .short('n'),
    flag("from-start", Nothing(|o| o.pipeline.start = Some(Start::Beginning)),
        "Start at the beginning of each file. This is the default when shipping."),
    flag("poll", Nothing(|o| o.pipeline.poll = true),
        "Look for changes every 200 ms instead of waiting for file events. Use it on network file systems."),
    flag("format", OneOf("FORMAT", &["auto", "json", "logfmt", "cri", "docker", "syslog", "raw"], |o, choice| {
        use Format::*;
        o.pipeline.format = [Auto, Json, Logfmt, Cri, Docker, Syslog, Raw][choice];
    }), "How to find a record's fields. The default, auto, decides line by line."),
    flag("multiline", Text("auto|RE", |o, text| {
        set(&mut o.pipeline.multiline, Ok(if text == "auto" { Multiline::Auto } else { Multiline::FirstLine(text.to_owned()) }))
    }), "Join continuation lines into one record: Java, Python, Go and Rust stack traces with auto, or every line \
         up to the next that matches RE.")
        .sets("multiline"),
    flag("extract", Text("RE", |o, text| add(&mut o.pipeline.extracts, text)),
        "Make fields of named groups, (?P<name>...), and grok patterns, %{INT:name} or %{INT:name:int}. Given more \
         than once, the first that matches wins.")
        .short('e').sets("extracts"),

    flag("output", OneOf("LAYOUT", &["stream", "table", "pretty", "raw", "json", "csv", "arrow", "parquet"], |o, choice| {
        use Layout::*;
        o.outputs.layout = Some([Stream, Table, Pretty, Raw, Json, Csv, Arrow, Parquet][choice]);
    }), "How stdout and files get records. Stdout's default is stream, which is 'label | text'; with -e or a select \
         list, table. A file's is json.")
        .short('o').sets("layout").opens("Showing"),
    flag("color", OneOf("WHEN", &["auto", "always", "never"], |o, choice| o.outputs.color = [None, Some(true), Some(false)][choice]),
        "The default, auto, uses colour on a terminal unless NO_COLOR is set."),
    flag("meta", OneOf("on|off", &["on", "off"], |o, choice| o.outputs.meta = Some(choice == 0)),
        "Add _log to JSON records: time, source, stream and Kubernetes names. Default: on, except on stdout.")
        .sets("meta"),

    flag("to", Text("KIND[=TARGET]", |o, text| o.outputs.add(text)),
        "Where records go: otlp=URL, otlp-grpc=URL, loki=URL, elasticsearch=URL/INDEX, JSON lines to http=URL, \
         tcp=[tls://]HOST:PORT or file=PATH, stdout (the default), or null. Repeatable; each output keeps its own \
         position.")
        .sets("target").opens("Shipping"),
    flag("state-dir", Directory(|o, path| o.pipeline.state_dir = Some(path)),
        "Keep checkpoints and rejected records here, so that a restart resumes where delivery stopped."),
    flag("drain-timeout", Text("DURATION", |o, text| set(&mut o.settings.drain_timeout, values::duration(text))),
        "How long SIGINT or SIGTERM waits for the outputs. Default: 5s."),
    flag("retry-for", Text("DURATION", |o, text| set(&mut o.settings.retry_for, values::duration(text))),
        "How long a run that ends by itself retries a request. Following retries without end. Default: 30s."),

    flag("compress", OneOf("HOW", &["gzip", "zstd", "none"], |o, choice| {
        let compression = [Compression::Gzip, Compression::Zstd, Compression::None][choice];
        _ = o.outputs.set(Ok(compression), |output, compression| output.compression = Some(compression));
    }), "Default: snappy for loki, gzip for other URLs, otherwise none.")
        .sets("compression").opens("For the --to before them, or for all if they come first"),
    flag("header", Text("K=V", |o, text| o.outputs.set(values::pair(text), |output, header| output.headers.push(header))),
        "Send this header. Here and below, a value of @FILE or @env:NAME is read from there. Repeatable.")
        .sets("headers"),
    flag("auth", Text("KIND=SECRET", |o, text| o.outputs.set(values::authorization(text), |output, header| output.headers.push(header))),
        "Log in with basic=USER:PASSWORD, api-key=KEY or bearer=TOKEN.")
        .sets("headers"),
    flag("timeout", Text("DURATION", |o, text| o.outputs.set(values::duration(text), |output, timeout| output.timeout = Some(timeout))),
        "How long a connect, a write or a reply may take. Default: 30s.")
        .sets("timeout"),
    flag("ca-file", Text("FILE", |o, text| o.outputs.set(Ok(text.into()), |output, path| output.ca_file = Some(path))),
        "Trust these PEM certificates instead of the system's.")
        .sets("ca_file"),
    flag("client-cert", Text("FILE", |o, text| o.outputs.set(Ok(text.into()), |output, path| output.client_cert = Some(path))),
        "Present this PEM certificate chain.")
        .sets("client_cert"),
    flag("client-key", Text("FILE", |o, text| o.outputs.set(Ok(text.into()), |output, path| output.client_key = Some(path))),
        "Its PEM key, unless that is in the same file.")
        .sets("client_key"),
    flag("resource", Text("K=V", |o, text| o.outputs.set(values::pair(text), |output, pair| output.resource.push(pair))),
        "Add an attribute to OTLP's resource. Repeatable.")
        .sets("resource"),
    flag("label", Text("K[=V]", |o, text| o.outputs.set(values::field_or_pair(text), |output, label| output.labels.push(label))),
        "Give Loki a label from a field, or a constant one. Repeatable. Default: service_name, host, filename and \
         the Kubernetes names.")
        .sets("labels"),
    flag("loki-metadata", Text("K[=V]", |o, text| o.outputs.set(values::field_or_pair(text), |output, item| output.metadata.push(item))),
        "Give Loki structured metadata, in the same way.")
        .sets("metadata"),
    flag("max-label-values", Text("N", |o, text| o.outputs.set(values::number(text), |output, most| output.max_label_values = Some(most))),
        "How many values a field may give a label. Further ones go as metadata. Default: 100.")
        .sets("max_label_values"),
    flag("max-line", Text("SIZE", |o, text| o.outputs.set(values::size(text), |output, most| output.max_line = Some(most))),
        "Cut and mark longer lines for Loki. Default: 256KiB.")
        .sets("max_line"),
    flag("tenant", Text("NAME", |o, text| o.outputs.set(values::tenant(text), |output, header| output.headers.push(header))),
        "Send this tenant to Loki, as X-Scope-OrgID.")
        .sets("labels"),
    flag("dedot", Switch(|output, on| output.dedot = on),
        "Replace the dots in keys with underscores for Elasticsearch, which takes them for nesting.")
        .sets("dedot"),

    flag("threads", Text("N", |o, text| set(&mut o.settings.threads, values::number::<usize>(text))),
        "Scanner threads. Default: LOGRAIL_THREADS, or one for each core.")
        .sets("threads").opens("Resources"),
    flag("pin", Text("auto|off|LIST", |o, text| set(&mut o.settings.pinning, values::pinning(text))),
        "The cores to pin threads to, as in 0,2-3. The default, auto, uses all that the process may.")
        .sets("pinning"),
    flag("memory", Text("SIZE", |o, text| set(&mut o.settings.memory, values::size::<usize>(text))),
        "The budget for buffers in flight. Reading waits when it is used up. Default: 16MiB, and 2MiB a thread.")
        .sets("memory"),
    flag("max-record", Text("SIZE", |o, text| set(&mut o.settings.max_record, values::size::<usize>(text))),
        "Cut and mark longer records. Default: 4MiB.")
        .sets("max_record"),
    flag("query-memory", Text("SIZE", |o, text| set(&mut o.settings.query_memory, values::size::<usize>(text))),
        "Stop if a query must keep more than this, in groups, rows to sort or a table. Default: 512MiB."),
    flag("max-deleted", Text("SIZE", |o, text| set(&mut o.settings.max_deleted, values::size::<u64>(text))),
        "How much of deleted files to hold open for an output that lags. Default: 1GiB."),
    flag("max-rejected", Text("SIZE", |o, text| set(&mut o.settings.max_rejected, values::size::<u64>(text))),
        "How much of rejected records to keep in the state directory. Default: 64MiB."),

    flag("stats", Nothing(|o| o.stats = true),
        "At exit, account for every record on stderr.")
        .opens("Other"),
    flag("generate", OneOf("WHAT", &["man", "bash", "zsh", "fish"], |o, choice| {
        o.print = Some([help::man_page, help::bash, help::zsh, help::fish][choice]);
    }), "Print the man page, or the completions for a shell."),
    flag("help", Nothing(|o| o.print = Some(help::help)), "Print this help.").short('h'),
    flag("version", Nothing(|o| o.print = Some(help::version)), "Print the version.").short('V'),
];
