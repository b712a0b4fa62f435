//! Records as OTLP.

use super::relay;
use crate::sink::render::{Renderer, View};
use crate::source::origin::{Origin, host_name};
use lograil_kernel::buffer::Buffer;
use lograil_kernel::otlp::{self, Group, Heading};
use lograil_kernel::tape::Row;
use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) struct OtlpRenderer {
    /// The user's attributes.
    own: Arc<[(String, String)]>,
    host: String,
    /// The last origin and its encoded resource.
    resource: Option<(Arc<Origin>, Buffer)>,
    group: Option<Group>,
    observed: i64,
    /// Records that came in as OTLP each have their own heading. These are the open group's, and room for the next.
    relayed: Option<([Vec<u8>; 4], Buffer)>,
}

impl OtlpRenderer {
    pub(crate) fn new(own: Arc<[(String, String)]>) -> Self {
        Self { own, host: host_name(), resource: None, group: None, observed: 0, relayed: None }
    }

    #[inline(never)]
    fn relay(&mut self, out: &mut Buffer, view: &View<'_>) {
        let Some(((open, scratch), (_, resource))) = self.relayed.as_mut().zip(self.resource.as_ref()) else { return };
        let heading = relay::heading(&view.row, Heading::of(resource), &self.own, scratch);
        if let Some(group) = self.group.take_if(|_| *open != heading.parts()) {
            group.end(out);
        }
        if self.group.is_none() {
            self.group = Some(Group::begin(out, heading));
            heading.parts().into_iter().zip(open).for_each(|(part, open)| part.clone_into(open));
        }
        relay::record(out, &view.row, self.observed);
    }
}

impl Renderer for OtlpRenderer {
    fn begin(&mut self, out: &mut Buffer, origin: &Arc<Origin>, wall: i64) {
        self.resource.take_if(|(last, _)| !Arc::ptr_eq(last, origin));
        let (_, resource) = self.resource.get_or_insert_with(|| {
            let attributes = origin.attributes();
            let from_path = attributes.iter().map(|(key, value)| (*key, value.as_str()));
            let own = self.own.iter().map(|(key, value)| (key.as_str(), value.as_str()));
            let last_of_each: BTreeMap<_, _> =
                from_path.chain([("host.name", self.host.as_str())]).chain(own).collect();
            (origin.clone(), otlp::resource(last_of_each))
        });
        self.group = (!origin.is_otlp()).then(|| Group::begin(out, Heading::of(resource)));
        self.relayed = origin.is_otlp().then(|| self.relayed.take().unwrap_or_default());
        self.observed = wall;
    }

    fn record(&mut self, out: &mut Buffer, view: &View<'_>) -> bool {
        if view.is_blank() {
            return false;
        }
        if self.relayed.is_some() {
            self.relay(out, view)
        } else {
            let stream = view.row.stream.filter(|_| !view.has_reserved_key(b"log.iostream"));
            otlp::record(out, &Row { stream, ..view.row }, self.observed)
        }
        true
    }

    fn end(&mut self, out: &mut Buffer) {
        if let Some(group) = self.group.take() {
            group.end(out);
        }
    }
}
