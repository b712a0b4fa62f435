//! Records as OTLP.

use crate::net::otlp::from_lines;
use crate::output::renderer::{Renderer, Rendering};
use crate::record::origin::{LastOrigin, Origin, host_name};
use crate::record::view::View;
use lograil_kernel::buffer::Buffer;
use lograil_kernel::otlp::{self, Group, Heading};
use lograil_kernel::tape::Row;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

pub(super) struct OtlpRenderer {
    /// The user's attributes.
    own: Arc<[(String, String)]>,
    host: String,
    origin: LastOrigin,
    /// The encoded resource of that origin.
    resource: Buffer,
    /// The open group, if it is that of the origin.
    own_group: Option<Group>,
    /// The open group, if it is for records that came in as OTLP. Each of those has its own heading.
    relayed_group: Option<Group>,
    relayed_heading: [Vec<u8>; 4],
    scratch: Buffer,
    observed: i64,
}

impl OtlpRenderer {
    pub(super) fn new(own: Arc<[(String, String)]>) -> Self {
        Self {
            own,
            host: host_name(),
            origin: LastOrigin::default(),
            resource: Buffer::default(),
            own_group: None,
            relayed_group: None,
            relayed_heading: Default::default(),
            scratch: Buffer::default(),
            observed: 0,
        }
    }

    #[cold]
    fn begin_own_group(&mut self, out: &mut Buffer) {
        self.end(out);
        self.own_group = Some(Group::begin(out, Heading::of(&self.resource)));
    }

    #[inline(never)]
    fn relay(&mut self, out: &mut Buffer, view: &View<'_>) {
        let heading = from_lines::heading(&view.row, Heading::of(&self.resource), &self.own, &mut self.scratch);
        if self.relayed_group.is_none() || self.relayed_heading != heading.parts() {
            if let Some(group) = self.own_group.take().or(self.relayed_group.take()) {
                group.end(out);
            }
            self.relayed_group = Some(Group::begin(out, heading));
            heading.parts().into_iter().zip(&mut self.relayed_heading).for_each(|(part, kept)| part.clone_into(kept));
        }
        from_lines::record(out, &view.row, self.observed);
    }
}

impl Renderer for OtlpRenderer {
    fn begin(&mut self, _: &mut Buffer, origin: &Arc<Origin>, wall: i64) {
        self.observed = wall;
        let Some(attributes) = self.origin.change_to(origin) else { return };
        let path = origin.path().map(Path::to_string_lossy);
        let file_name = origin.path().and_then(Path::file_name).map(|name| name.to_string_lossy());
        let of_file = [("log.file.path", path.as_deref()), ("log.file.name", file_name.as_deref())];
        // Of equal keys the last wins.
        let mut resource: BTreeMap<_, _> = of_file.into_iter().filter_map(|(key, value)| Some((key, value?))).collect();
        resource.extend(attributes.iter());
        resource.insert("host.name", &self.host);
        resource.extend(self.own.iter().map(|(key, value)| (key.as_str(), value.as_str())));
        self.resource = otlp::resource(resource);
    }

    fn record(&mut self, out: &mut Buffer, view: &View<'_>) -> Rendering {
        if view.is_blank() {
            return Rendering::Skipped;
        }
        if view.record.is_from_otlp {
            self.relay(out, view);
            return Rendering::Written;
        }
        if self.own_group.is_none() {
            self.begin_own_group(out);
        }
        let stream = view.row.stream.filter(|_| !view.has_reserved_key(b"log.iostream"));
        otlp::record(out, &Row { stream, ..view.row }, self.observed);
        Rendering::Written
    }

    fn end(&mut self, out: &mut Buffer) {
        if let Some(group) = self.own_group.take().or(self.relayed_group.take()) {
            group.end(out);
        }
    }
}

#[test]
fn attributes_that_arrive_late_reach_the_records_after_them() {
    let (origin, mut renderer) =
        (Arc::new(Origin::of_path(Path::new("/a.log"), "a".into(), 0)), OtlpRenderer::new([].into()));
    let mut names_the_workload = || {
        renderer.begin(&mut Buffer::default(), &origin, 0);
        renderer.resource.windows(8).any(|text| text == b"checkout")
    };
    assert!(!names_the_workload());
    origin.add_attributes([("k8s.deployment.name", "checkout")]);
    assert!(names_the_workload());
}
