//! Every flag and config key, once. Parsing, `--help`, the man page and the completions all come from this table.

use super::drafts::Manual;
use super::flag::Count::{Many, Pairs};
use super::flag::Scope::{AnyOutput, Command, Input, Listener, Output, Pipeline, Reading, Run, Source, To};
use super::flag::Takes::{Directory, File, Nothing, OneOf, Optional, Text};
use super::flag::{Applied, ChoiceTable, Flag, flag};
use super::{proxy, values};
use crate::environment::shows_color;
use lograil_engine::command::{ListenerSetting as L, OutputSetting as O};
use lograil_engine::{Compression, CredentialService, Format, Framing, Layout, Multiline, Schema, Start, Summary};

const FRAMINGS: ChoiceTable<Option<Framing>> =
    &[("auto", None), ("newline", Some(Framing::Newline)), ("counted", Some(Framing::Counted))];
const LAYOUTS: ChoiceTable<Layout> = &[
    ("stream", Layout::Stream),
    ("table", Layout::Table),
    ("pretty", Layout::Pretty),
    ("raw", Layout::Raw),
    ("json", Layout::Json),
    ("csv", Layout::Csv),
    ("arrow", Layout::Arrow),
    ("parquet", Layout::Parquet),
];
const COLORS: ChoiceTable<Option<bool>> = &[("auto", None), ("always", Some(true)), ("never", Some(false))];
const SCHEMAS: ChoiceTable<Schema> = &[("ecs", Schema::Ecs)];
const CREDENTIAL_SERVICES: ChoiceTable<CredentialService> =
    &[("instance", CredentialService::Instance), ("container", CredentialService::Container)];
const ON_OFF: ChoiceTable<bool> = &[("on", true), ("off", false)];
const COMPRESSIONS: ChoiceTable<Compression> =
    &[("gzip", Compression::Gzip), ("zstd", Compression::Zstd), ("none", Compression::None)];
const GENERATED: ChoiceTable<Manual> =
    &[("man", Manual::ManPage), ("bash", Manual::Bash), ("zsh", Manual::Zsh), ("fish", Manual::Fish)];

/// The flags that a command line can have.
pub(crate) fn flags() -> impl Iterator<Item = &'static Flag> + Clone {
    FLAGS.iter().filter(|flag| !flag.long.is_empty())
}

pub(crate) fn keyed(key: &str) -> &'static Flag {
    FLAGS.iter().find(|flag| flag.key() == key).expect("the program names only keys that it has")
}

fn set<T>(place: &mut T, value: Result<impl Into<T>, String>) -> Applied {
    value.map(|value| *place = value.into())
}

fn add<T>(list: &mut Vec<T>, value: Result<impl Into<T>, String>) -> Applied {
    value.map(|value| list.push(value.into()))
}

// In the closures, `v` is the value, and `a`, `r`, `p`, `i`, `l` and `o` are the actions, run, pipeline, input, listener
// and output.
#[rustfmt::skip]
pub(crate) const FLAGS: &[Flag] = &[
    flag("match", Text("RE"), Pipeline(|p, v| add(&mut p.pipeline.matches, Ok(v.text))),
        "Keep records that match this regex. Given more than once, any may match.")
        .short('m').times(Many).sets("matches").opens("Filtering"),
    flag("exclude", Text("RE"), Pipeline(|p, v| add(&mut p.pipeline.excludes, Ok(v.text))),
        "Drop records that match this regex. Repeatable.")
        .short('x').times(Many).sets("excludes"),
    flag("ignore-case", Nothing, Pipeline(|p, v| set(&mut p.pipeline.ignore_case, Ok(v.is_on))),
        "Ignore case in -m, -x and -e.")
        .short('i'),
    flag("fixed-strings", Nothing, Pipeline(|p, v| set(&mut p.pipeline.fixed_strings, Ok(v.is_on))),
        "Take -m and -x as plain text, and not as regexes.")
        .short('F'),
    flag("level", Text("LEVEL"), Pipeline(|p, v| set(&mut p.level, values::level(v.text))),
        "Keep records of this level and above, with their stack traces: trace, debug, info, warn, error or fatal.")
        .short('l'),
    flag("after-context", Text("N"), Pipeline(|p, v| set(&mut p.after, values::number::<usize>(v.text))),
        "Also keep N records after each match.")
        .short('A'),
    flag("before-context", Text("N"), Pipeline(|p, v| set(&mut p.before, values::number::<usize>(v.text))),
        "Also keep N records before each match.")
        .short('B'),
    flag("context", Text("N"), Pipeline(|p, v| set(&mut p.context, values::number::<usize>(v.text))),
        "Also keep N records before and after each match.")
        .short('C'),

    flag("redact", Text("KEY"), Pipeline(|p, v| add(&mut p.pipeline.redacted_keys, Ok(v.text))),
        "Replace this key's value with REDACTED, at any depth and in any letter case, and after KEY= in text. Repeatable.")
        .times(Many).sets("redacted_keys").opens("Removing"),
    flag("mask", Text("email|card|ip|token|RE"), Pipeline(|p, v| add(&mut p.pipeline.masks, values::mask(v.text))),
        "Replace text of this kind, or what this regex matches, in every value. Repeatable.")
        .times(Many).sets("masks"),
    flag("rate-limit", Text("N/s"), Pipeline(|p, v| set(&mut p.pipeline.rate_limit, values::rate(v.text))),
        "Drop what a source writes past this rate, by its records' times, and add a record that says how many.")
        .sets("rate_limit"),
    flag("rate-key", Text("FIELD"), Pipeline(|p, v| set(&mut p.pipeline.rate_key, Ok(v.text.to_owned()))),
        "Give that rate to each value of this field, or of a column such as _namespace, and not to each source.")
        .sets("rate_key"),

    flag("since", Text("TIME"), Pipeline(|p, v| p.time(v.text, None).map(|time| p.pipeline.since = Some(time))),
        "Keep records from this time on. TIME is an age (10m, 1h30m, 2d), a date (2026-01-31), a date and time \
         (2026-01-31T14:30:00Z), today, yesterday, a stamp as a log writes it, or a time of day (14:30), which is \
         yesterday's if it has not come yet.")
        .opens("Time"),
    flag("until", Text("TIME"),
        Pipeline(|p, v| p.time(v.text, p.pipeline.since).map(|time| p.pipeline.until = Some(time))),
        "Keep records from before this time. Following ends once it has passed.")
        .sets("until"),
    flag("tz", Text("ZONE"), Reading(|i, v| set(&mut i.time_zone, Ok(v.text.to_owned()))),
        "The zone of times that name none, and of the times shown: UTC, Europe/Paris, +02:00. Default: local.")
        .sets("time_zone"),
    flag("time-format", Text("FORMAT"), Reading(|i, v| set(&mut i.time_format, Ok(v.text.to_owned()))),
        "How the log writes its times, if lograil can't tell. Takes strptime's codes, as in '%d.%m.%Y %H:%M:%S'.")
        .sets("time_format"),
    flag("bisect", Nothing, Pipeline(|p, v| set(&mut p.pipeline.bisect, Ok(v.is_on))),
        "Find --since and --until in a large file by sampling. Much faster, but it can miss records that are out of \
         time order."),
    flag("no-bisect", Nothing, Pipeline(|p, v| set(&mut p.pipeline.bisect, Ok(v.is_on))),
        "Read the time of every line. This is the default."),
    flag("sort", Nothing, Pipeline(|p, v| set(&mut p.pipeline.sort, Ok(v.is_on))),
        "Merge the sources by time. When following, records wait 250 ms for earlier ones.")
        .sets("sort"),

    flag("describe", Nothing, Pipeline(|p, v| p.sum_up(v.is_on.then_some(Summary::Describe))),
        "Show the format, the time range and the levels, and each field's types and values.")
        .opens("Summaries, which end at the end of their files unless --follow is given"),
    flag("histogram", Optional("INTERVAL"), Pipeline(|p, v| p.sum_up(values::histogram(v.text)?)),
        "Show bars over time, stacked by level. By default the interval is one that fits the screen.")
        .sets("histogram"),
    flag("patterns", Nothing, Pipeline(|p, v| p.sum_up(v.is_on.then_some(Summary::Patterns { new_since: None }))),
        "Group the messages into templates, and show the most frequent first."),
    flag("new-since", Text("TIME"), Pipeline(|p, v| p.time(v.text, None).and_then(|time| p.sum_up(Some(Summary::Patterns { new_since: Some(time) })))),
        "Show only the patterns that first appear, or jump, from this time on."),
    flag("count", Nothing, Pipeline(|p, v| p.sum_up(v.is_on.then_some(Summary::Count))),
        "Show how many records there are.")
        .short('c'),

    flag("where", Text("EXPR"), Pipeline(|p, v| add(&mut p.pipeline.conditions, Ok(v.text))),
        "Keep records for which this SQL condition holds. Given more than once, all must.")
        .times(Many).sets("conditions").opens("SQL"),
    flag("sql", Text("QUERY"), Pipeline(|p, v| match p.pipeline.sql.replace(v.text.to_owned()) {
        None => Ok(()),
        Some(_) => Err("give one query; WITH can chain several".to_owned()),
    }), "Run this SELECT on the table logs, which holds the records that pass the other filters.")
        .sets("sql"),
    flag("table", Text("NAME=FILE"), Pipeline(|p, v| add(&mut p.pipeline.tables, values::table(v.text))),
        "A CSV or JSON-lines file for the query to join. It is read again when it changes. Repeatable.")
        .keyed("tables").times(Pairs).sets("tables"),
    flag("geo", File, Pipeline(|p, v| add(&mut p.pipeline.geo, Ok(v.path))),
        "An MMDB file for geo_lookup. Repeatable, as for cities and ASNs.")
        .times(Many).sets("geo"),
    flag("lateness", Text("DURATION"), Pipeline(|p, v| set(&mut p.pipeline.lateness, values::duration(v.text))),
        "When following, how long after its end a time window still takes records. Default: 5s."),

    flag("no-follow", Nothing, Pipeline(|p, v| set(&mut p.follow, Ok(v.is_on))),
        "Read from the start to the end, and exit.")
        .short('N').opens("Reading"),
    flag("follow", Nothing, Pipeline(|p, v| set(&mut p.follow, Ok(v.is_on))),
        "Keep reading as the files grow. This is the default, except for a summary.")
        .short('f'),
    flag("", File, Source, "A file, a directory, a glob, - for standard input, journal://, or a listener such as tcp://0.0.0.0:514.")
        .keyed("source").sets("inputs"),
    flag("lines", Text("N"), Pipeline(|p, v| set(&mut p.pipeline.start, values::number(v.text).map(Start::LastLines))),
        "Start at each file's last N lines, counted before filtering. Default: 10 when following to stdout.")
        .short('n').sets("start"),
    flag("from-start", Nothing, Pipeline(|p, v| {
        let start = if v.is_on { Some(Start::Beginning) } else { p.pipeline.start.or(Some(Start::LastLines(0))) };
        set(&mut p.pipeline.start, Ok(start))
    }), "Start at the beginning of each file. This is the default when shipping."),
    flag("poll", Nothing, Pipeline(|p, v| set(&mut p.pipeline.poll, Ok(v.is_on))),
        "Look for changes every 200 ms instead of waiting for file events. Use it on network file systems."),
    flag("exclude-path", Text("GLOB"), Pipeline(|p, v| add(&mut p.pipeline.exclude_paths, Ok(v.path))),
        "Leave out the files and directories that match. A glob with no slash holds for a name at any depth. Repeatable.")
        .times(Many).sets("exclude_paths"),
    flag("ignore-older", Text("AGE"), Pipeline(|p, v| set(&mut p.pipeline.ignore_older, values::duration(v.text))),
        "Skip what a newly found file holds if it was last written longer ago than this, as in 7d. Later writes are read.")
        .sets("ignore_older"),
    flag("format", OneOf("FORMAT", &Format::NAMES), Reading(|i, v| set(&mut i.format, Ok(v.choice(Format::NAMES)))),
        "How to find a record's fields. The default, auto, decides line by line. ebpf is experimental.")
        .sets("format"),
    flag("multiline", Text("auto|RE"), Reading(|i, v| {
        set(&mut i.multiline, Ok(if v.text == "auto" { Multiline::Auto } else { Multiline::FirstLine(v.text.to_owned()) }))
    }), "Join continuation lines into one record: with auto, the stack traces of Java, .NET, Node, PHP, Ruby, Python, \
         Go and Rust; or every line up to the next that matches RE.")
        .sets("multiline"),
    flag("encoding", Text("LABEL"), Reading(|i, v| set(&mut i.encoding, Ok(v.text.to_owned()))),
        "The encoding of text that has no byte order mark, such as windows-1252, shift_jis or utf-16le. Default: utf-8.")
        .sets("encoding"),
    flag("time-field", Text("KEY"), Reading(|i, v| set(&mut i.time_field, Ok(v.text.to_owned()))),
        "The key of a record's time, if lograil can't tell. Dots lead into objects, as in meta.at.")
        .sets("time_field"),
    flag("level-field", Text("KEY"), Reading(|i, v| set(&mut i.level_field, Ok(v.text.to_owned()))),
        "The key of its level.")
        .sets("level_field"),
    flag("message-field", Text("KEY"), Reading(|i, v| set(&mut i.message_field, Ok(v.text.to_owned()))),
        "The key of its message.")
        .sets("message_field"),
    flag("extract", Text("RE"), Pipeline(|p, v| add(&mut p.pipeline.extracts, Ok(v.text))),
        "Make fields of named groups, (?P<name>...), and grok patterns, %{INT:name} or %{INT:name:int}. Given more \
         than once, the first that matches wins.")
        .short('e').times(Many).sets("extracts"),

    flag("kubernetes", Optional("KUBECONFIG"), Pipeline(|p, v| {
        p.watches_pods = v.text != "false";
        set(&mut p.kubernetes.kubeconfig, Ok((!matches!(v.text, "auto" | "true" | "false")).then(|| v.path.to_owned())))
    }), "Give the logs of pods their labels, workload and image, from the Kubernetes API. By default it logs in as the \
         pod that it runs in.")
        .sets("kubernetes").opens("Kubernetes"),
    flag("node", Text("NAME"), Pipeline(|p, v| set(&mut p.kubernetes.node, Ok(v.text.to_owned()))),
        "The node whose pods to watch. Default: this machine's host name.")
        .sets("node"),
    flag("pod-annotation", Text("KEY"), Pipeline(|p, v| add(&mut p.kubernetes.annotations, Ok(v.text))),
        "Send this annotation with each record of a pod that has it. Repeatable.")
        .keyed("pod_annotations").times(Many),

    flag("framing", OneOf("HOW", &FRAMINGS), Listener(L::Framing, |l, v| set(&mut l.framing, Ok(v.choice(FRAMINGS)))),
        "How a stream of lines shows where records end. The default, auto, recognises counted syslog.")
        .opens("For the listener or journal before them, or for all if they come first"),
    flag("tls-cert", File, Listener(L::TlsCert, |l, v| set(&mut l.tls_cert, Ok(v.path.to_owned()))),
        "Speak TLS, with this PEM certificate chain."),
    flag("tls-key", File, Listener(L::TlsKey, |l, v| set(&mut l.tls_key, Ok(v.path.to_owned()))),
        "Its PEM key, unless that is in the same file."),
    flag("tls-client-ca", File, Listener(L::TlsClientCa, |l, v| set(&mut l.tls_client_ca, Ok(v.path.to_owned()))),
        "Take only clients whose certificates were signed by one of these."),
    flag("token", Text("SECRET"), Listener(L::Token, |l, v| set(&mut l.token, values::secret(v.text))),
        "The bearer token that otlp://, otlp-grpc:// and http:// require. A value of @FILE or @env:NAME is read from there.")
        .indirect(),
    flag("socket-buffer", Text("SIZE"), Listener(L::SocketBuffer, |l, v| set(&mut l.socket_buffer, values::size::<usize>(v.text))),
        "The kernel's receive buffer for udp://. Default: 4MiB, or as much as the system allows."),
    flag("idle-timeout", Text("DURATION"), Listener(L::IdleTimeout, |l, v| set(&mut l.idle_timeout, values::duration(v.text))),
        "How long a connection must be silent before it is closed to make room for a waiting one. Default: 5m."),
    flag("max-connections", Text("N"), Listener(L::MaxConnections, |l, v| set(&mut l.max_connections, values::number::<usize>(v.text))),
        "Further connections wait to be accepted. Default: 1024."),
    flag("max-request", Text("SIZE"), Listener(L::MaxRequest, |l, v| set(&mut l.max_request, values::size::<usize>(v.text))),
        "The largest request or message that a listener takes, after decompression. Default: 32MiB."),
    flag("unit", Text("NAME"), Input(|i| matches!(i, lograil_engine::Input::Journal(_)), "it is for journal://", |i, v| match i {
        lograil_engine::Input::Journal(journal) => add(&mut journal.units, Ok(v.text)),
        _ => Ok(()),
    }), "Read only the entries of this systemd unit from journal://. It may be a glob. Repeatable.")
        .keyed("units").times(Many).sets("units"),
    flag("consumer-option", Text("K=V"), Input(|i| matches!(i, lograil_engine::Input::Kafka(_)), "it is for kafka://", |i, v| match i {
        lograil_engine::Input::Kafka(kafka) => add(&mut kafka.options, values::pair(v.text)),
        _ => Ok(()),
    }), "Set this option of librdkafka for kafka://. Repeatable.")
        .keyed("consumer_options").times(Pairs).indirect().sets("consumer_options"),

    flag("output", OneOf("LAYOUT", &LAYOUTS), Output(O::Layout, |o, v| set(&mut o.layout, Ok(v.choice(LAYOUTS)))),
        "How stdout and files get records. Stdout's default is stream, which is 'label | text'; with -e or a select \
         list, table. A file's is json.")
        .short('o').keyed("layout").opens("Showing"),
    flag("line", Text("TEMPLATE"), Output(O::Line, |o, v| set(&mut o.line, Ok(v.text.to_owned()))),
        "Write each record as this text, with {field}, {field|fallback} and strftime codes: '%T {host} {_message}'."),
    flag("hide", Text("KEY"), Output(O::Hidden, |o, v| add(&mut o.hidden, Ok(v.text))),
        "Leave this field out of what is shown. Dots lead into objects. The default layout is then pretty. Repeatable.")
        .times(Many),
    flag("color", OneOf("WHEN", &COLORS), Output(O::Color, |o, v| {
        let color = v.choice(COLORS).unwrap_or_else(|| shows_color(&o.target));
        set(&mut o.color, Ok(color))
    }), "The default, auto, uses colour on a terminal unless NO_COLOR is set."),
    flag("meta", OneOf("on|off", &ON_OFF), Output(O::Meta, |o, v| set(&mut o.meta, Ok(v.is_on))),
        "Add _log to JSON records: time, source, stream and origin. Default: on, except on stdout."),

    flag("to", Text("KIND[=TARGET]"), To,
        "Where records go: otlp=URL, otlp-grpc=URL, loki=URL, elasticsearch=URL/INDEX, JSON lines to http=URL, \
         tcp=[tls://]HOST:PORT or file=PATH, syslog=udp|tcp|tls://HOST:PORT, rolling files to file=DIR/ or \
         s3=s3://BUCKET/PREFIX/, kafka=[tls://]HOST:PORT,.../TOPIC, stdout (the default), or null. A path, prefix, index or \
         topic may have {field} and strftime codes. Repeatable; each output keeps its own position.")
        .sets("target").opens("Shipping"),
    flag("", Text("NAME"), AnyOutput(|o, v| set(&mut o.name, values::name(v.text))),
        "Its name in checkpoints, metrics and messages. With a name, its target can change and its position stays.")
        .keyed("name").sets("name"),
    flag("", Nothing, AnyOutput(|o, v| set(&mut o.checkpoint, Ok(v.is_on))),
        "Keep its position in the state directory. Default: true, except for stdout.")
        .keyed("checkpoint").sets("checkpoint"),
    flag("state-dir", Directory, Pipeline(|p, v| set(&mut p.pipeline.state_dir, Ok(v.path.to_owned()))),
        "Keep checkpoints, spools and rejected records here, so that a restart resumes where delivery stopped.")
        .sets("state_dir"),
    flag("replay-rejected", Nothing, Command(|a, _| a.replay_rejected = true),
        "Send the rejected records in the state directory to their outputs again, remove those that arrive, and exit."),
    flag("drain-timeout", Text("DURATION"), Run(|r, v| set(&mut r.settings.drain_timeout, values::duration(v.text))),
        "How long SIGINT or SIGTERM waits for the outputs. Default: 5s."),
    flag("retry-for", Text("DURATION"), Run(|r, v| set(&mut r.settings.retry_for, values::duration(v.text))),
        "How long a run that ends by itself retries a request. Following retries without end. Default: 30s."),

    flag("compress", OneOf("HOW", &COMPRESSIONS),
        Output(O::Compression, |o, v| set(&mut o.compression, Ok(v.choice(COMPRESSIONS)))),
        "Default: snappy for loki, gzip for other URLs, otherwise none.")
        .opens("For the --to before them, or for all if they come first"),
    flag("output-where", Text("EXPR"), AnyOutput(|o, v| add(&mut o.conditions, Ok(v.text))),
        "Send only the records for which this SQL condition holds, after --where and --sql. Repeatable.")
        .keyed("where").times(Many).sets("output_conditions"),
    flag("output-sql", Text("QUERY"), AnyOutput(|o, v| match o.sql.replace(v.text.to_owned()) {
            None => Ok(()),
            Some(_) => Err("give an output one query; WITH can chain several".to_owned()),
        }),
        "Send the result of this SELECT. Its table logs holds what --where, --sql and --output-where give.")
        .keyed("sql").sets("output_sql"),
    flag("max-in-flight", Text("N"), Output(O::MaxInFlight, |o, v| set(&mut o.max_in_flight, values::number::<usize>(v.text))),
        "The most requests to have in flight. Default: 16. http, loki and sorted outputs have one, to keep their order."),
    flag("header", Text("K=V"), Output(O::Headers, |o, v| add(&mut o.headers, values::pair(v.text))),
        "Send this header. Here and below, a value of @FILE or @env:NAME is read from there. Repeatable.")
        .keyed("headers").times(Pairs).indirect(),
    flag("auth", Text("KIND=SECRET"), Output(O::Headers, |o, v| add(&mut o.headers, values::authorization(v.text))),
        "Log in with basic=USER:PASSWORD, api-key=KEY or bearer=TOKEN.")
        .times(Pairs).indirect(),
    flag("max-delay", Text("DURATION"), AnyOutput(|o, v| set(&mut o.max_delay, values::duration(v.text))),
        "Under load, let a record wait this long, for fewer reads and requests. One that follows a silence goes at once. \
         Default: 100ms, and 0 for stdout.")
        .sets("max_delay"),
    flag("timeout", Text("DURATION"), Output(O::Timeout, |o, v| set(&mut o.timeout, values::duration(v.text))),
        "How long a connect, a write or a reply may take. Default: 30s."),
    flag("proxy", Text("URL|env"), Output(O::Proxy, |o, v| proxy::for_output(v.text, o).map(|proxy| o.proxy = proxy)),
        "Go through this HTTP proxy, or the one that HTTPS_PROXY, HTTP_PROXY and NO_PROXY give.")
        .indirect(),
    flag("ca-file", File, Output(O::CaFile, |o, v| set(&mut o.ca_file, Ok(v.path.to_owned()))),
        "Trust these PEM certificates instead of the system's."),
    flag("client-cert", File, Output(O::ClientCert, |o, v| set(&mut o.client_cert, Ok(v.path.to_owned()))),
        "Present this PEM certificate chain."),
    flag("client-key", File, Output(O::ClientKey, |o, v| set(&mut o.client_key, Ok(v.path.to_owned()))),
        "Its PEM key, unless that is in the same file."),
    flag("resource", Text("K=V"), Output(O::Resource, |o, v| add(&mut o.resource, values::pair(v.text))),
        "Add an attribute to OTLP's resource. Repeatable.")
        .times(Pairs).indirect(),
    flag("label", Text("K[=V]"), Output(O::Labels, |o, v| add(&mut o.labels, values::field_or_pair(v.text))),
        "Give Loki a label from a field, or a constant one. Repeatable. Default: service_name, host, peer, filename \
         and the Kubernetes names. A file's records always have host and filename.")
        .keyed("labels").times(Pairs).indirect(),
    flag("loki-metadata", Text("K[=V]"), Output(O::Metadata, |o, v| add(&mut o.metadata, values::field_or_pair(v.text))),
        "Give Loki structured metadata, in the same way.")
        .times(Pairs).indirect(),
    flag("max-label-values", Text("N"), Output(O::MaxLabelValues, |o, v| set(&mut o.max_label_values, values::number::<usize>(v.text))),
        "How many values a field may give a label. Further ones go as metadata. Default: 100."),
    flag("max-line", Text("SIZE"), Output(O::MaxLine, |o, v| set(&mut o.max_line, values::size::<usize>(v.text))),
        "Cut and mark longer lines for Loki. Default: 256KiB."),
    flag("tenant", Text("NAME"), Output(O::Tenant, |o, v| set(&mut o.tenant, values::secret(v.text))),
        "Send this tenant to Loki, as X-Scope-OrgID. It may be a template, such as {_namespace}.")
        .indirect(),
    flag("max-routes", Text("N"), Output(O::MaxRoutes, |o, v| set(&mut o.max_routes, values::number::<usize>(v.text))),
        "How many values a template may have in use. Others go to its fallback. Default: 10000 for paths, 1000 for \
         tenants, 500 for indices, 100 for topics."),
    flag("roll-size", Text("SIZE"), Output(O::RollSize, |o, v| set(&mut o.roll_size, values::size::<u64>(v.text))),
        "Close a rolling file when its records take this much, before compression. Default: 256MiB."),
    flag("roll-every", Text("DURATION"), Output(O::RollEvery, |o, v| set(&mut o.roll_every, values::duration(v.text))),
        "Close a rolling file at most this long after its first record. Default: 5m."),
    flag("s3-endpoint", Text("URL"), Output(O::S3Endpoint, |o, v| set(&mut o.s3_endpoint, Ok(v.text.to_owned()))),
        "Use this store that is compatible with S3. Default: AWS_ENDPOINT_URL_S3, AWS_ENDPOINT_URL, or Amazon's."),
    flag("s3-region", Text("NAME"), Output(O::S3Region, |o, v| set(&mut o.s3_region, Ok(v.text.to_owned()))),
        "The bucket's region. Default: AWS_REGION, the profile's, or us-east-1."),
    flag("s3-credentials", OneOf("SERVICE", &CREDENTIAL_SERVICES), Output(O::S3Credentials, |o, v| {
        set(&mut o.s3_credentials, Ok(v.choice(CREDENTIAL_SERVICES)))
    }), "Ask this service of the machine for credentials, in place of the AWS_ variables and the profile."),
    flag("kafka-key", Text("FIELD"), Output(O::KafkaKey, |o, v| set(&mut o.kafka_key, Ok(v.text.to_owned()))),
        "Give each Kafka message this field, or a template of several, as its key. One key's records stay in order."),
    flag("kafka-option", Text("K=V"), Output(O::KafkaOptions, |o, v| add(&mut o.kafka_options, values::pair(v.text))),
        "Set this option of librdkafka for an output to Kafka. Repeatable.")
        .keyed("kafka_options").times(Pairs).indirect(),
    flag("schema", OneOf("SCHEMA", &SCHEMAS), Output(O::Schema, |o, v| set(&mut o.schema, Ok(v.choice(SCHEMAS)))),
        "Give JSON records and documents the names of the Elastic Common Schema for their time, level, message and origin."),
    flag("nest-under", Text("KEY"), Output(O::NestUnder, |o, v| set(&mut o.nest_under, Ok(v.text.to_owned()))),
        "Put a record's own fields in an object with this key."),
    flag("dedot", Nothing, Output(O::Dedot, |o, v| set(&mut o.dedot, Ok(v.is_on))),
        "Replace the dots in keys with underscores for Elasticsearch, which takes them for nesting."),

    flag("threads", Text("N"), Run(|r, v| set(&mut r.settings.threads, values::number::<usize>(v.text))),
        "Scanner threads. Default: LOGRAIL_THREADS, or one for each core.")
        .sets("threads").opens("Resources"),
    flag("pin", Text("auto|off|LIST"), Run(|r, v| set(&mut r.settings.pinning, values::pinning(v.text))),
        "The cores to pin threads to, as in 0,2-3. The default, auto, uses all that the process may.")
        .sets("pinning"),
    flag("memory", Text("SIZE"), Run(|r, v| set(&mut r.settings.memory, values::size::<usize>(v.text))),
        "The budget for buffers, unfinished records and decoders. Reading waits when it is used up. Default: 16MiB, and 2MiB a thread.")
        .sets("memory"),
    flag("max-record", Text("SIZE"), Run(|r, v| set(&mut r.settings.max_record, values::size::<usize>(v.text))),
        "Cut and mark longer records. Default: 4MiB.")
        .sets("max_record"),
    flag("query-memory", Text("SIZE"), Run(|r, v| set(&mut r.settings.query_memory, values::size::<usize>(v.text))),
        "Stop if a query must keep more than this, in groups or rows to sort. Default: 512MiB."),
    flag("max-deleted", Text("SIZE"), Run(|r, v| set(&mut r.settings.max_deleted, values::size::<u64>(v.text))),
        "How many undelivered bytes of deleted files to hold open for an output that lags. Default: 1GiB."),
    flag("max-rejected", Text("SIZE"), Run(|r, v| set(&mut r.settings.max_rejected, values::size::<u64>(v.text))),
        "How much of rejected records to keep in the state directory. Default: 64MiB."),
    flag("max-spool", Text("SIZE"), Run(|r, v| set(&mut r.settings.max_spool, values::size::<u64>(v.text))),
        "How much each listener may keep in the state directory before senders must wait. Default: 1GiB.")
        .sets("max_spool"),

    flag("config", File, Command(|a, v| a.config = Some(v.path.to_owned())),
        "Run the pipelines of this YAML file. SIGHUP reloads it.")
        .opens("As a service"),
    flag("check", Nothing, Command(|a, _| a.check = true),
        "Check the config or the flags, compile the regexes and SQL, read the tables, and exit."),
    flag("print-config", Nothing, Command(|a, _| a.print_config = true),
        "Print the YAML that is equal to these flags, and exit."),
    flag("admin", Text("ADDRESS"), Run(|r, v| set(&mut r.admin, values::admin_address(v.text))),
        "Serve /live, /ready, /metrics, /status and a live page at HOST:PORT. A port alone is on loopback.")
        .sets("admin"),

    flag("stats", Nothing, Run(|r, v| set(&mut r.stats, Ok(v.is_on))),
        "At exit, account for every record on stderr.")
        .opens("Other"),
    flag("generate", OneOf("WHAT", &GENERATED), Command(|a, v| a.print = Some(v.choice(GENERATED))),
        "Print the man page, or the completions for a shell."),
    flag("help", Nothing, Command(|a, _| a.print = Some(Manual::Help)), "Print this help.").short('h'),
    flag("version", Nothing, Command(|a, _| a.print = Some(Manual::Version)), "Print the version.").short('V'),
];
