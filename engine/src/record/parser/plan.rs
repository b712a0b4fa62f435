//! What parsers are made from.

use crate::config::Format;
use crate::record::dialect::{Dialect, DialectId};
use crate::record::extraction::Extractor;
use crate::record::formats::Formats;
use crate::record::times::Times;
use lograil_kernel::classify::Backend;
use lograil_kernel::tape::Role;
use std::sync::Arc;

#[derive(Clone)]
pub(crate) struct ParserPlan {
    /// Each is known by its place.
    dialects: Arc<[Dialect]>,
    pub(super) vocabulary: Vocabulary,
    pub(crate) backend: Backend,
    pub(super) extractor: Option<Extractor>,
}

/// Which keys give a record its time, level and message.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Vocabulary {
    Whole,
    /// Only the usual keys, and those that the user has named. Where lograil or a query has chosen a record's keys, a
    /// column that happens to be called `t` or `event` is no more than that.
    Usual,
}

impl ParserPlan {
    pub(crate) fn new(dialects: Vec<Dialect>, backend: Backend, extractor: Option<Extractor>) -> Self {
        Self { dialects: dialects.into(), vocabulary: Vocabulary::Whole, backend, extractor }
    }

    /// The plan for JSON that lograil wrote.
    pub(crate) fn for_json(&self, vocabulary: Vocabulary) -> Self {
        let as_json = |dialect: &Dialect| Dialect { formats: Formats::of(Format::Json), ..dialect.clone() };
        Self {
            dialects: self.dialects.iter().map(as_json).collect(),
            vocabulary,
            backend: self.backend,
            extractor: None,
        }
    }

    pub(crate) fn dialect(&self, id: DialectId) -> &Dialect {
        &self.dialects[id.0 as usize]
    }

    /// The pipeline's own, whatever an input may have.
    pub(crate) fn times(&self) -> &Times {
        &self.dialect(DialectId::default()).times
    }

    /// Whether in any input an outermost field with this key may have `role`, or hold the field that has it.
    pub(crate) fn may_lead_to(&self, role: Role, key: &str) -> bool {
        self.dialects.iter().any(|dialect| dialect.keys.may_lead_to(role, key))
    }

    /// The keys that the user has named for `role`, in any input.
    pub(crate) fn named_keys(&self, role: Role) -> impl Iterator<Item = &str> {
        let keys = self.dialects.iter().flat_map(|dialect| dialect.keys.keys());
        keys.filter(move |key| key.is_named && key.meaning.role() == role).map(|key| &*key.path)
    }

    pub(crate) fn extracted_names(&self) -> &[String] {
        self.extractor.as_ref().map_or(&[], |extractor| &extractor.columns)
    }
}
