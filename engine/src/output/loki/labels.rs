//! Which labels and metadata a record gets.

use crate::base::error::Error;
use crate::base::identity::Name;
use crate::base::sync::OnceFlag;
use crate::config::Output;
use crate::output::routes::Admissions;
use crate::record::attributes::{Attributes, OriginColumn};
use crate::record::origin::Origin;
use crate::record::view::View;
use hashbrown::HashSet;
use lograil_kernel::buffer::Buffer;
use std::sync::Mutex;

// Loki's default limits.
const MAX_LABELS: usize = 15;
const MAX_NAME_BYTES: usize = 1024;
const MAX_METADATA: usize = 128 - MAX_LABELS;
const DEFAULT_MAX_LINE: usize = 256 << 10;

const DEFAULT_MAX_VALUES: usize = 100;
const MIN_LINE: usize = 64;
/// A stream must have a label, and Loki would add this one itself.
pub(super) const SERVICE: &str = "service_name";
const FILE: &str = "filename";
/// Names the file when the user has given [`FILE`] another meaning. It sorts after that.
const SPARE_FILE: &str = "log_file_path";
const HOST: &str = "host";
const PEER: &str = "peer";
const DEFAULTS: [&str; 7] = ["container", FILE, HOST, "namespace", PEER, "pod", SERVICE];
/// Loki allows a tenant 5,000 streams at a time.
const USUAL_SENDERS: usize = 4000;

/// The column that a key stands for, if that is one of the origin's. No field takes its place, or a pod could write into
/// another's streams.
fn origin_column(key: &str) -> Option<String> {
    match key {
        HOST | PEER | "namespace" | "pod" | "container" => Some(format!("_{key}")),
        _ => (key == "_source" || OriginColumn::is_root_of(key)).then(|| key.to_owned()),
    }
}

pub(super) enum ValueSource {
    Constant(String),
    /// The field with this key or path, or else what lograil knows by that name.
    Field(String),
    /// The labels are only those that the origin gives.
    Origin,
    /// What lograil knows by this name, for the records of files and of senders alone.
    File(&'static str),
}

/// A label, or an item of metadata.
pub(super) struct Pair {
    pub(super) name: String,
    pub(super) source: ValueSource,
    names_origin: bool,
    /// The values that a label has taken from fields.
    pub(super) values: Mutex<HashSet<Vec<u8>>>,
    pub(super) has_overflowed: OnceFlag,
}

pub(crate) struct LokiPlan {
    /// They are sorted by name.
    pub(super) labels: Vec<Pair>,
    pub(super) metadata: Vec<Pair>,
    pub(super) max_line: usize,
    pub(super) max_values: usize,
    /// The senders to listeners that have streams of their own.
    pub(super) senders: Admissions,
}

impl LokiPlan {
    pub(crate) fn new(output: &Output) -> Result<Self, Error> {
        let mut labels = pairs(&output.labels, MAX_LABELS).map_err(|reason| Error::invalid("labels", reason))?;
        if labels.is_empty() {
            labels.extend(DEFAULTS.map(|name| Pair::new(name.to_owned(), ValueSource::Origin)));
        } else {
            keep_files_apart(&mut labels)?;
        }
        let metadata = pairs(&output.metadata, MAX_METADATA).map_err(|reason| Error::invalid("metadata", reason))?;
        if let Some(both) = metadata.iter().find(|item| {
            labels.iter().any(|label| {
                label.name == item.name && !matches!(label.source, ValueSource::Origin | ValueSource::File(_))
            })
        }) {
            return Err(Error::invalid("metadata", format!("{} is a label too", both.name)));
        }
        let max_line = output.max_line.unwrap_or(DEFAULT_MAX_LINE);
        if max_line < MIN_LINE {
            return Err(Error::invalid("max_line", format!("must be at least {MIN_LINE} bytes")));
        }
        Ok(Self {
            labels,
            metadata,
            max_line,
            max_values: output.max_label_values.unwrap_or(DEFAULT_MAX_VALUES),
            senders: Admissions::new(output, USUAL_SENDERS)?,
        })
    }

    /// What is the same for all of an origin's records. Empty if there is no such thing.
    pub(super) fn fixed_value(&self, pair: &Pair, origin: &Origin, attributes: &Attributes) -> String {
        match &pair.source {
            ValueSource::Constant(value) => value.clone(),
            ValueSource::Field(key) => self.of_origin(key, origin, attributes).unwrap_or_default(),
            ValueSource::Origin => self.of_origin(&pair.name, origin, attributes).unwrap_or_default(),
            ValueSource::File(key) => {
                let is_one_of_many = origin.path().is_some() || attributes.get(Name::Host.attribute()).is_some();
                self.of_origin(key, origin, attributes).filter(|_| is_one_of_many).unwrap_or_default()
            }
        }
    }

    pub(super) fn of_origin(&self, key: &str, origin: &Origin, attributes: &Attributes) -> Option<String> {
        match key {
            FILE => origin.path().map(|_| origin.source_name().into_owned()),
            "_source" => origin.is_source().then(|| origin.source_name().into_owned()),
            SERVICE => origin.program(attributes).or_else(|| Some("lograil".to_owned())),
            _ => attributes.lookup(&origin_column(key)?).map(String::from),
        }
    }
}

impl Pair {
    fn new(name: String, source: ValueSource) -> Self {
        let names_origin = matches!(&source, ValueSource::Field(key) if origin_column(key).is_some());
        Self { name, source, names_origin, values: Mutex::default(), has_overflowed: OnceFlag::default() }
    }

    /// Whether its value is the file's path, for a record that gives it none.
    pub(super) fn falls_back_on_file(&self) -> bool {
        match &self.source {
            ValueSource::Field(key) => key == FILE,
            ValueSource::File(key) => *key == FILE,
            ValueSource::Constant(_) | ValueSource::Origin => false,
        }
    }

    /// The value that this record gives it, if any.
    #[inline]
    pub(super) fn own_value<'a>(&self, view: &'a View<'_>, scratch: &'a mut Buffer) -> Option<&'a [u8]> {
        let ValueSource::Field(key) = &self.source else { return None };
        if self.names_origin {
            return None;
        }
        let own = view.field(key).and_then(|member| view.text_of(member, scratch));
        own.or_else(|| match key.strip_prefix('_').unwrap_or(key) {
            "level" => view.row.level.map(|level| level.name().as_bytes()),
            "stream" => view.row.stream.map(|stream| stream.name().as_bytes()),
            _ => None,
        })
    }
}

/// Adds the labels that tell one file from every other. In a shared stream, the file that is read first would make
/// Loki refuse the other's entries as too far behind.
fn keep_files_apart(labels: &mut Vec<Pair>) -> Result<(), Error> {
    let has = |labels: &[Pair], name: &str| labels.iter().any(|label| label.name == name);
    let Some(name) = [FILE, SPARE_FILE].into_iter().find(|name| !has(labels, name)) else {
        return Err(Error::invalid("labels", format!("leave {FILE} or {SPARE_FILE} to lograil, to name the file")));
    };
    labels.push(Pair::new(name.to_owned(), ValueSource::File(FILE)));
    if !has(labels, HOST) {
        labels.push(Pair::new(HOST.to_owned(), ValueSource::File(HOST)));
    }
    if labels.len() > MAX_LABELS {
        let reason = format!("Loki takes at most {MAX_LABELS}, and {name} and {HOST} are among them");
        return Err(Error::invalid("labels", reason));
    }
    labels.sort_by(|one, other| one.name.cmp(&other.name));
    Ok(())
}

fn pairs(given: &[(String, Option<String>)], most: usize) -> Result<Vec<Pair>, String> {
    let mut pairs: Vec<Pair> = Vec::new();
    for (key, constant) in given {
        let name =
            key.replace(|character: char| !character.is_ascii_alphanumeric(), "_").trim_start_matches('_').to_owned();
        if !name.starts_with(|first: char| first.is_ascii_alphabetic()) || name.len() > MAX_NAME_BYTES {
            return Err(format!(
                "{key:?} makes no name for Loki, which needs a letter first and at most {MAX_NAME_BYTES} bytes"
            ));
        }
        if pairs.iter().any(|pair| pair.name == name) {
            return Err(format!("{name} is given twice"));
        }
        pairs.push(Pair::new(
            name,
            constant.clone().map_or_else(|| ValueSource::Field(key.clone()), ValueSource::Constant),
        ));
    }
    pairs.sort_by(|one, other| one.name.cmp(&other.name));
    if pairs.len() > most { Err(format!("Loki takes at most {most}")) } else { Ok(pairs) }
}
