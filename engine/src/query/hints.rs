//! What a query looks at, and no record has had.

use super::graph::{BuiltIn, Graph, Id, Op};
use crate::base::notice::Notice;
use crate::base::sync::OnceFlag;
use std::sync::OnceLock;

pub(super) struct Hints {
    /// A field's flag is raised when a record has it, or when its lack has been told.
    fields: Vec<(Id, String, OnceFlag)>,
    /// The same, if the query compares the records' levels.
    level: Option<OnceFlag>,
    /// Those of the first record that was scanned.
    pub(super) example_keys: OnceLock<Vec<String>>,
}

impl Hints {
    pub(super) fn new(graph: &Graph, scanned: &[Id], optional: &[Id]) -> Self {
        let field = |&id: &Id| {
            if let Op::Field(path) = &graph[id].op { Some((id, path.to_string(), OnceFlag::default())) } else { None }
        };
        let is_level = |id: &Id| graph[*id].op == Op::BuiltIn(BuiltIn::Level);
        let compares_levels =
            graph.nodes.iter().any(|node| node.op == Op::Call("severity of") && node.inputs.iter().any(is_level));
        Self {
            level: compares_levels.then(OnceFlag::default),
            fields: scanned.iter().filter(|id| !optional.contains(id)).filter_map(field).collect(),
            example_keys: OnceLock::new(),
        }
    }

    pub(super) fn note_seen(&self, is_seen: impl Fn(Id) -> bool) {
        let news = self.fields.iter().filter(|(id, _, seen)| !seen.is_raised() && is_seen(*id));
        news.for_each(|(.., seen)| _ = seen.raise());
    }

    pub(super) fn note_level(&self, is_seen: impl FnOnce() -> bool) {
        if let Some(seen) = self.level.as_ref().filter(|seen| !seen.is_raised() && is_seen()) {
            seen.raise();
        }
    }

    pub(super) fn all_are_seen(&self) -> bool {
        self.fields.iter().map(|(.., seen)| seen).chain(&self.level).all(OnceFlag::is_raised)
    }

    pub(super) fn has_notices(&self) -> bool {
        self.example_keys.get().is_some() && !self.all_are_seen()
    }

    /// Each is given only once.
    pub(super) fn take_notices(&self) -> impl Iterator<Item = Notice> {
        let level = self.level.iter().filter(|seen| self.example_keys.get().is_some() && seen.raise());
        level.map(|_| Notice::NoLevels).chain(self.fields.iter().filter_map(|(_, name, seen)| {
            let keys = self.example_keys.get()?;
            seen.raise().then(|| Notice::UnknownName { name: name.clone(), keys: keys.clone() })
        }))
    }
}
