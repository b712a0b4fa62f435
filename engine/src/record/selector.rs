//! A name that stands for one value of each record, as in a template or `--rate-key`.

use super::attributes::{Attributes, OriginColumn};
use super::origin::Origin;
use super::times::timestamp;
use super::view::View;
use lograil_kernel::buffer::Buffer;
use lograil_kernel::tape::{Role, with_role};
use std::fmt::Write;

#[derive(Clone, Debug)]
pub(crate) struct Selector(String);

/// What an origin gives a selector.
#[derive(Default)]
pub(crate) struct OriginValue {
    value: Option<String>,
    /// No field takes its place.
    is_final: bool,
}

impl Selector {
    pub(crate) fn new(name: &str) -> Self {
        Self(name.to_owned())
    }

    /// Whether no field could give its value.
    fn is_of_origin(&self) -> bool {
        self.0 == "_source" || OriginColumn::is_root_of(&self.0)
    }

    /// Whether a row that has only these columns can have a value.
    pub(crate) fn may_be_given_by<'a>(&self, mut columns: impl Iterator<Item = &'a str>) -> bool {
        const FROM_BUILT_INS: [&str; 8] =
            ["host", "peer", "namespace", "pod", "container", "level", "stream", "message"];
        let root = self.0.split('.').next().unwrap_or_default();
        root.starts_with('_')
            || FROM_BUILT_INS.contains(&&*self.0)
            || columns.any(|column| column == self.0 || column == root)
    }

    /// A plain `namespace` means the origin's where there is one, or a pod could choose another's tenant. A plain `host`
    /// is the record's first, since every origin has one.
    pub(crate) fn of_origin(&self, origin: &Origin, attributes: &Attributes) -> OriginValue {
        let (value, is_final) = match &*self.0 {
            "_source" => (origin.is_source().then(|| origin.source_name()), true),
            name if self.is_of_origin() => (attributes.lookup(name), true),
            "host" => (attributes.lookup("_host"), false),
            name @ ("peer" | "namespace" | "pod" | "container") => {
                let value = attributes.lookup(&format!("_{name}"));
                let is_known = value.is_some();
                (value, is_known)
            }
            _ => (None, false),
        };
        OriginValue { value: value.map(String::from), is_final }
    }

    /// Gives `None` if the value is missing or empty. `scratch` may come to hold it.
    pub(crate) fn value<'a>(
        &self,
        view: &'a View<'_>,
        origin: &'a OriginValue,
        scratch: &'a mut Buffer,
    ) -> Option<&'a [u8]> {
        let level = || view.row.level.map(|level| level.name().as_bytes());
        let stream = || view.row.stream.map(|stream| stream.name().as_bytes());
        let message = || with_role(view.row.fields, Role::Message);
        let own = match &*self.0 {
            _ if origin.is_final => None,
            "_raw" => Some(view.row.text.at(view.record.text)),
            "_time" => view.row.time.map(|time| {
                scratch.clear();
                let _ = write!(scratch, "{}", timestamp(time));
                &scratch[..]
            }),
            "_level" => level(),
            "_stream" => stream(),
            "_message" => message().and_then(|message| view.text_of(message, scratch)),
            name => match (view.field(name), name) {
                (Some(field), _) => view.text_of(field, scratch),
                (None, "level") => level(),
                (None, "stream") => stream(),
                (None, "message") => message().and_then(|message| view.text_of(message, scratch)),
                (None, _) => None,
            },
        };
        own.filter(|value| !value.is_empty()).or(origin
            .value
            .as_deref()
            .map(str::as_bytes)
            .filter(|value| !value.is_empty()))
    }
}
