//! The help, the man page and the shell completions.

use super::drafts::Manual;
use super::flag::{Flag, Takes};
use super::flags::flags;

const SUMMARY: &str = "follow logs, filter them, and show or ship them";
const USAGE: &str = "lograil [OPTIONS] [SOURCE]...";
const SOURCES: &str = "A SOURCE is a file, a directory, a quoted glob, or - for standard input, which is also the default. \
    tcp://ADDRESS, udp://ADDRESS, unix://PATH and unixgram://PATH listen for lines or syslog. otlp://, otlp-grpc://, \
    http:// and fluent:// listen for those protocols. journal:// reads systemd's journal, and \
    kafka://HOST:PORT/TOPIC?group=NAME a topic. \
    Files are followed through rotation, and directories and globs pick up new files. JSON, logfmt, syslog, Kubernetes \
    and Docker logs, gzip and zstd are recognised without help.";

const EXAMPLES: &[(&str, &str)] = &[
    ("Follow two files, and show the trouble", "lograil a.log b.log -m 'ERROR|WARN' -x healthz"),
    ("The last ten minutes of every service, in order", "lograil '/var/log/app/*.log' --since 10m --sort -o pretty"),
    ("See what a log holds", "lograil app.log --describe"),
    ("Find the messages that are new since a deploy", "lograil app.log --new-since 14:30"),
    ("Search a log and its rotated copies, then exit", "lograil -N 'app.log*' -m timeout -C 2"),
    (
        "Make a table of an access log",
        "lograil access.log -e '\"%{WORD:method} %{NOTSPACE:path} [^\"]*\" %{INT:status}'",
    ),
    (
        "Count the records of each service",
        "lograil --no-follow app.log --sql 'SELECT service, count(*) FROM logs GROUP BY 1'",
    ),
    ("Ship, and resume after a restart", "lograil app.log --to otlp=http://127.0.0.1:4318 --state-dir state"),
    ("Receive syslog into a file of JSON lines", "lograil tcp://0.0.0.0:514 udp://0.0.0.0:514 --to file=syslog.json"),
];

pub(super) const ENVIRONMENT: &[(&str, &str)] = &[
    ("LOGRAIL_THREADS", "The default for --threads."),
    ("LOGRAIL_SIMD", "Forces a classifier: scalar, portable, avx2 or avx512."),
    (
        "LOGRAIL_RESCAN",
        "How often to look for files that no event announced. Default: 5s, or up to 1m if that is slow.",
    ),
    ("OTEL_EXPORTER_OTLP_*", "Defaults for OTLP outputs, and the URL of a bare --to otlp."),
    ("OTEL_RESOURCE_ATTRIBUTES", "Attributes for OTLP's resource, as is OTEL_SERVICE_NAME."),
    ("AWS_*", "The keys, profile, web identity token, region and endpoint for s3."),
    ("STATE_DIRECTORY", "Where a config's pipelines keep their state. Default: XDG_STATE_HOME/lograil."),
    ("NO_COLOR", "Turns off --color auto."),
];

pub(super) const STATUSES: &[(&str, &str)] = &[
    ("0", "A clean end, SIGINT, SIGTERM, or a closed stdout pipe."),
    ("2", "A named source could not be read."),
    ("64", "A bad flag, regex, query or config."),
    ("70", "A fault in lograil itself."),
    ("74", "An output or the state could not be written, or records were rejected or left undelivered."),
];

const WIDTH: usize = 100;
const HELP_COLUMN: usize = 32;

impl Flag {
    fn names(&self) -> impl Iterator<Item = String> {
        self.short.map(|short| format!("-{short}")).into_iter().chain([format!("--{}", self.long)])
    }

    pub(super) fn synopsis(&self) -> String {
        let names = self.names().collect::<Vec<_>>().join(", ");
        match (self.takes, self.value_name()) {
            (Takes::Optional(value), _) => format!("{names}[={value}]"),
            (_, Some(value)) => format!("{names} {value}"),
            (_, None) => names,
        }
    }

    pub(super) fn description(&self) -> String {
        match self.takes {
            Takes::OneOf(_, choices) => format!("One of {}. {}", choices.names().join(", "), self.help),
            _ => self.help.to_owned(),
        }
    }

    /// The first sentence, without the characters that shells would need quoted.
    fn brief(&self) -> String {
        self.help.split(". ").next().unwrap_or_default().trim_end_matches('.').replace(['\'', '[', ']', '\\'], "")
    }
}

/// Gives `head`, and then `text` wrapped in a column that starts at `indent`.
fn paragraph(head: &str, indent: usize, text: &str) -> String {
    let mut lines = vec![format!("{head:indent$}")];
    for word in text.split_whitespace() {
        match lines.last_mut() {
            Some(line) if line.len() == indent => line.push_str(word),
            Some(line) if line.len() + word.len() < WIDTH => *line += &format!(" {word}"),
            _ => lines.push(format!("{:indent$}{word}", "")),
        }
    }
    lines.join("\n") + "\n"
}

pub(crate) fn text(manual: Manual) -> String {
    match manual {
        Manual::Help => help(),
        Manual::Version => version(),
        Manual::ManPage => man_page(),
        Manual::Bash => bash(),
        Manual::Zsh => zsh(),
        Manual::Fish => fish(),
    }
}

fn version() -> String {
    format!("lograil {}\n", env!("CARGO_PKG_VERSION"))
}

fn help() -> String {
    let mut text = format!("lograil: {SUMMARY}\n\nUsage: {USAGE}\n\n{}\nExamples:\n", paragraph("", 0, SOURCES));
    text.extend(EXAMPLES.iter().map(|(purpose, command)| format!("  # {purpose}\n  {command}\n")));
    for flag in flags() {
        text.extend(flag.section.map(|section| format!("\n{section}:\n")));
        let head = format!("{}{}", if flag.short.is_some() { "  " } else { "      " }, flag.synopsis());
        text += &paragraph(&head, HELP_COLUMN, &flag.description());
    }
    for (title, entries, indent) in [("Environment", ENVIRONMENT, HELP_COLUMN), ("Exit status", STATUSES, 6)] {
        text += &format!("\n{title}:\n");
        text.extend(entries.iter().map(|(name, meaning)| paragraph(&format!("  {name}"), indent, meaning)));
    }
    text
}

fn man_page() -> String {
    let roff = |text: &str| format!("\\&{}", text.replace('\\', "\\e").replace('-', "\\-").replace('\'', "\\(aq"));
    let entry = |term: &str, meaning: &str| format!(".TP\n\\fB{}\\fR\n{}\n", roff(term), roff(meaning));
    let mut page = format!(".TH LOGRAIL 1 \"\" \"{}\"\n.SH NAME\nlograil \\- {SUMMARY}\n", version().trim());
    page += &format!(".SH SYNOPSIS\n{}\n.SH DESCRIPTION\n{}\n.SH OPTIONS\n", roff(USAGE), roff(SOURCES));
    for flag in flags() {
        page.extend(flag.section.map(|section| format!(".SS {section}\n")));
        page += &entry(&flag.synopsis(), &flag.description());
    }
    for (title, entries) in [("EXAMPLES", EXAMPLES), ("ENVIRONMENT", ENVIRONMENT), ("EXIT STATUS", STATUSES)] {
        page += &format!(".SH {title}\n");
        page.extend(entries.iter().map(|(term, meaning)| entry(term, meaning)));
    }
    page
}

fn bash() -> String {
    let cases = flags().filter_map(|flag| {
        let reply = match flag.takes {
            Takes::Nothing | Takes::Optional(_) => return None,
            Takes::Text(_) | Takes::File => "COMPREPLY=()".to_owned(),
            Takes::Directory => r#"mapfile -t COMPREPLY < <(compgen -d -- "$2")"#.to_owned(),
            Takes::OneOf(_, choices) => {
                format!(r#"mapfile -t COMPREPLY < <(compgen -W '{}' -- "$2")"#, choices.names().join(" "))
            }
        };
        Some(format!("        {}) {reply} ;;\n", flag.names().collect::<Vec<_>>().join("|")))
    });
    let (cases, names) = (cases.collect::<String>(), flags().flat_map(Flag::names).collect::<Vec<_>>().join(" "));
    format!(
        r#"_lograil() {{
    case "$3" in
{cases}        *) [[ $2 == -* ]] && mapfile -t COMPREPLY < <(compgen -W '{names}' -- "$2") ;;
    esac
    return 0
}}
complete -o default -F _lograil lograil
"#
    )
}

fn zsh() -> String {
    let specifications = flags().flat_map(|flag| {
        let value = match flag.takes {
            Takes::Nothing | Takes::Optional(_) => String::new(),
            Takes::Text(_) => ":value: ".to_owned(),
            Takes::File => ":file:_files".to_owned(),
            Takes::Directory => ":directory:_files -/".to_owned(),
            Takes::OneOf(_, choices) => format!(":choice:({})", choices.names().join(" ")),
        };
        flag.names().map(move |name| format!("    '*{name}[{}]{value}' \\\n", flag.brief()))
    });
    format!("#compdef lograil\n_arguments -s \\\n{}    '*:source:_files'\n", specifications.collect::<String>())
}

fn fish() -> String {
    let line = |flag: &Flag| {
        let short = flag.short.map_or(String::new(), |short| format!(" -s {short}"));
        let value = match flag.takes {
            Takes::Nothing | Takes::Optional(_) => String::new(),
            Takes::Text(_) => " -x".to_owned(),
            Takes::File => " -r".to_owned(),
            Takes::Directory => " -x -a '(__fish_complete_directories)'".to_owned(),
            Takes::OneOf(_, choices) => format!(" -x -a '{}'", choices.names().join(" ")),
        };
        format!("complete -c lograil{short} -l {}{value} -d '{}'\n", flag.long, flag.brief())
    };
    flags().map(line).collect()
}
