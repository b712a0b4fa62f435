//! Records as OTLP.

use crate::output::renderer::{Renderer, Rendering};
use crate::record::attributes::{Attributes, RESTARTS};
use crate::record::origin::{Origin, PerOrigin};
use crate::record::otlp::from_lines;
use crate::record::view::View;
use lograil_kernel::buffer::Buffer;
use lograil_kernel::otlp::{self, Group, Heading};
use lograil_kernel::protobuf::{repeated, single};
use lograil_kernel::tape::Row;
use std::path::Path;
use std::sync::Arc;

pub(super) struct OtlpRenderer {
    /// The user's attributes.
    own: Arc<[(String, String)]>,
    /// The encoded resource of each origin.
    resource: PerOrigin<Buffer>,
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
            resource: PerOrigin::default(),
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
        self.own_group = Some(Group::begin(out, Heading::of(self.resource.current())));
    }

    #[inline(never)]
    fn relay(&mut self, out: &mut Buffer, view: &View<'_>) {
        let heading =
            from_lines::heading(&view.row, Heading::of(self.resource.current()), &self.own, &mut self.scratch);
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

/// `own` has the user's attributes, which win over the others.
fn resource(origin: &Origin, attributes: &Attributes, own: &[(String, String)]) -> Buffer {
    let path = origin.path().map(Path::to_string_lossy);
    let file_name = origin.path().and_then(Path::file_name).map(|name| name.to_string_lossy());
    let of_file = [("log.file.path", path.as_deref()), ("log.file.name", file_name.as_deref())];
    let mut all = attributes.resource();
    all.extend(of_file.into_iter().filter_map(|(key, value)| Some((key.into(), value?))));
    all.extend(own.iter().map(|(key, value)| (key.into(), value.as_str())));
    let restarts = all.get(RESTARTS).and_then(|count| count.parse().ok()).inspect(|_| _ = all.remove(RESTARTS));
    let mut resource = otlp::resource(all.iter().map(|(key, value)| (&**key, *value)));
    restarts.into_iter().for_each(|count| otlp::add_count_to_resource(&mut resource, RESTARTS, count));
    resource
}

impl Renderer for OtlpRenderer {
    fn begin(&mut self, _: &mut Buffer, origin: &Arc<Origin>, wall: i64) {
        self.observed = wall;
        self.resource.change_to(origin, |attributes| resource(origin, attributes, &self.own));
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

    fn pass_on(&mut self, out: &mut Buffer, request: &[u8], observed: Option<i64>) {
        otlp::pass_on(out, request, observed, |out, resource| {
            let has_key = |key: &[u8]| repeated(resource, 1).any(|pair| single(pair, 1) == key);
            from_lines::add_own_attributes(out, &self.own, has_key);
        });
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
        renderer.resource.current().windows(8).any(|text| text == b"checkout")
    };
    assert!(!names_the_workload());
    origin.change_attributes(|attributes| attributes.add([("k8s.deployment.name", "checkout")]));
    assert!(names_the_workload());
}
