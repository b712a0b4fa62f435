//! What some of a source's lines say about its other lines. All outputs share it, and most sources have none.

use super::date_order::DateEvidence;
use super::formats::columns::Columns;
use super::formats::header;
use std::sync::Arc;

/// Nothing is learned past this, so a source can't fill memory with ever new headers.
const MOST_ANNEX_BYTES: usize = 1 << 20;

/// What a record needs besides its own text.
#[derive(Clone, PartialEq)]
pub(crate) enum Annex {
    Columns(Columns),
    /// A JSON object with further fields.
    Attributes(Box<[u8]>),
}

/// An annex's place among those of its source, counted from 1. A record has room for no more than this.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct AnnexId(u8);

impl AnnexId {
    pub(crate) const NONE: Self = Self(0);
}

/// The annexes that a source had at one time.
#[derive(Clone, Default)]
pub(crate) struct Annexes(Option<Arc<[Arc<Annex>]>>);

impl Annexes {
    fn all(&self) -> &[Arc<Annex>] {
        self.0.as_deref().unwrap_or_default()
    }

    pub(super) fn get(&self, id: AnnexId) -> Option<&Annex> {
        self.all().get(usize::from(id.0).checked_sub(1)?).map(|annex| &**annex)
    }

    fn find(&self, is_it: impl Fn(&Annex) -> bool) -> Option<AnnexId> {
        self.all().iter().position(|annex| is_it(annex)).map(|index| AnnexId(index as u8 + 1))
    }
}

#[derive(Default)]
pub(crate) struct Learned {
    /// The source's first lines, while they are too few to tell whether they are a header.
    pub(super) first_lines: Vec<u8>,
    /// The header of the generation before it, as a line and as columns.
    pub(super) inherited: Option<(Box<[u8]>, Columns)>,
    pub(super) annexes: Annexes,
    annex_bytes: usize,
    /// Each offset from which a W3C log has other columns, in order.
    columns_from: Vec<(u64, AnnexId)>,
    /// A directive has said that the log's times are not in UTC.
    has_local_times: bool,
    /// All directives before this offset are known.
    pub(crate) searched_until: u64,
    pub(crate) dates: DateEvidence,
    /// The size that the file had when it was last sampled for dates.
    pub(crate) sampled_size: u64,
}

impl Learned {
    /// Gives `None` if there is no room for it.
    fn add(&mut self, annex: Annex, bytes: usize) -> Option<AnnexId> {
        let id = u8::try_from(self.annexes.all().len() + 1).ok().filter(|_| self.annex_bytes < MOST_ANNEX_BYTES)?;
        self.annex_bytes += bytes;
        self.annexes = Annexes(Some(self.annexes.all().iter().cloned().chain([Arc::new(annex)]).collect()));
        Some(AnnexId(id))
    }

    pub(super) fn columns(&mut self, columns: Columns) -> Option<AnnexId> {
        let bytes = columns.names.iter().map(|name| size_of_val(name) + name.len()).sum();
        let annex = Annex::Columns(columns);
        self.annexes.find(|known| *known == annex).or_else(|| self.add(annex, bytes))
    }

    /// The annex with the field `attrs`, whose value is this JSON.
    pub(super) fn docker_attributes(&mut self, json: &[u8]) -> Option<AnnexId> {
        const KEY: &[u8] = br#"{"attrs":"#;
        let is_it =
            |annex: &Annex| matches!(annex, Annex::Attributes(known) if known[KEY.len()..known.len() - 1] == *json);
        self.annexes.find(is_it).or_else(|| self.add(Annex::Attributes([KEY, json, b"}"].concat().into()), json.len()))
    }

    /// Takes the directive of a W3C log that starts at `offset`.
    pub(crate) fn directive(&mut self, offset: u64, line: &[u8]) {
        self.has_local_times |= line.starts_with(b"#Time Format: Local");
        let Some(columns) = header::named_columns(line) else { return };
        let id = self.columns(Columns { is_in_utc: !self.has_local_times, ..columns }).unwrap_or(AnnexId::NONE);
        if self.columns_at(offset) != id {
            self.columns_from.insert(self.columns_from.partition_point(|(from, _)| *from < offset), (offset, id));
        }
    }

    /// The columns of the row of a W3C log that starts at `offset`.
    pub(super) fn columns_at(&self, offset: u64) -> AnnexId {
        let earlier = &self.columns_from[..self.columns_from.partition_point(|(from, _)| *from <= offset)];
        earlier.last().map_or(AnnexId::NONE, |(_, id)| *id)
    }
}

/// How a source's first lines bear on the others.
pub(crate) enum Header {
    /// CSV or TSV. The header ends at `len`, and comes again as `line` where files were put end to end.
    Row { len: u64, line: Box<[u8]>, delimiter: u8, columns: AnnexId },
    /// A W3C log.
    Directives,
}
