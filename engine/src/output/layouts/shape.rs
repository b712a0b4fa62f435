//! `--schema ecs` and `--nest-under`: where in a JSON document a record's own fields go, and what goes beside them.

use super::json::{self, TIME_KEY, add_member, add_text};
use super::renaming::{Dots, Renaming};
use crate::base::error::Error;
use crate::base::identity::Name;
use crate::config::{Output, Schema};
use crate::record::attributes::{Attributes, CONTAINER_ID, NODE, POD_UID};
use crate::record::origin::{Origin, PerOrigin};
use crate::record::view::View;
use lograil_kernel::buffer::Buffer;
use lograil_kernel::json::write;
use lograil_kernel::tape::{self, Field, Kind, Role, members, with_role};
use serde_json::{Map, Value, json};
use std::sync::Arc;

const ECS_VERSION: &str = "8.11.0";
/// lograil alone fills these, so a record's own go under other keys.
const OWN_SETS: [&str; 7] = ["@timestamp", "container", "ecs", "host", "kubernetes", "message", "stream"];
/// ECS maps each of these as an object, and a server refuses a document that has anything else there.
const FIELD_SETS: [&str; 38] = [
    "agent",
    "client",
    "cloud",
    "data_stream",
    "destination",
    "device",
    "dll",
    "dns",
    "email",
    "error",
    "event",
    "faas",
    "file",
    "group",
    "http",
    "labels",
    "log",
    "network",
    "observer",
    "orchestrator",
    "organization",
    "package",
    "process",
    "registry",
    "related",
    "rule",
    "server",
    "service",
    "source",
    "span",
    "threat",
    "tls",
    "trace",
    "transaction",
    "url",
    "user",
    "user_agent",
    "vulnerability",
];
/// Where ECS has the text that many logs give under a field set's own name.
const USUAL_MEANINGS: [(&str, &str); 6] = [
    ("client", "address"),
    ("error", "message"),
    ("service", "name"),
    ("url", "original"),
    ("user", "name"),
    ("user_agent", "original"),
];

#[derive(Clone, Debug)]
pub(crate) struct Shape {
    schema: Option<Schema>,
    nest_under: Option<String>,
}

impl Shape {
    /// There is none if records keep their own.
    pub(super) fn new(output: &Output) -> Result<Option<Self>, Error> {
        if let Some(key) = &output.nest_under {
            let is_of_schema = output.schema.is_some()
                && OWN_SETS.iter().chain(&["log", "service", "span", "trace"]).any(|own| own == key);
            if key.is_empty() || key.starts_with(['_', '@']) || key.contains('.') || is_of_schema {
                return Err(Error::invalid(
                    "nest_under",
                    "the key is empty, starts with _ or @, has a dot, or is one of the schema's",
                ));
            }
        }
        let is_asked_for = output.schema.is_some() || output.nest_under.is_some();
        Ok(is_asked_for.then(|| Self { schema: output.schema, nest_under: output.nest_under.clone() }))
    }
}

/// What an origin gives a document in ECS. Each value is JSON.
struct EcsOrigin {
    /// Whole members, by their keys.
    sets: Vec<(String, String)>,
    /// The member of `log` that says where the record is from.
    log: Option<(&'static str, String)>,
    service: Option<String>,
}

pub(crate) struct Shaper {
    shape: Shape,
    /// What becomes of those in the keys of labels and annotations.
    dots: Dots,
    origin: PerOrigin<EcsOrigin>,
    /// A record's fields, with those hidden that the schema has taken.
    rest: Vec<Field>,
    value: Buffer,
    set: Buffer,
}

impl Shaper {
    pub(crate) fn new(shape: &Shape, dots: Dots) -> Self {
        let (rest, value, set) = Default::default();
        Self { shape: shape.clone(), dots, origin: PerOrigin::default(), rest, value, set }
    }

    pub(crate) fn has_schema(&self) -> bool {
        self.shape.schema.is_some()
    }

    pub(crate) fn set_origin(&mut self, origin: &Arc<Origin>) {
        if self.has_schema() {
            self.origin.change_to(origin, |attributes| ecs_origin(origin, attributes, self.dots));
        }
    }

    /// Writes all of a document but its time. `renaming` is what the output would do with a record of no shape.
    #[inline(never)]
    pub(crate) fn write(&mut self, out: &mut Buffer, view: &View<'_>, renaming: Renaming<'_>) {
        let (text, has_schema) = (view.row.text, self.has_schema());
        let is_nested = self.shape.nest_under.is_some();
        self.rest.clear();
        self.rest.extend(view.row.fields);
        let meanings = USUAL_MEANINGS.map(|(set, key)| {
            let member = tape::member(text, view.row.fields, set.as_bytes()).filter(|_| has_schema && !is_nested)?;
            let place = view.row.fields.element_offset(member.field)?;
            let is_free_text = member.field.kind == Kind::Text && member.field.role == Role::Attribute;
            is_free_text
                .then(|| self.rest[place].role = Role::Shadowed)
                .map(|()| (set, key, text.at(member.field.value)))
        });
        for field in self.rest.iter_mut().filter(|_| has_schema) {
            let is_taken = match field.role {
                Role::Time => view.row.time.is_some(),
                Role::Level => view.row.level.is_some(),
                Role::Message | Role::TraceId | Role::SpanId => true,
                Role::Attribute | Role::Shadowed => false,
            };
            field.role = if is_taken { Role::Shadowed } else { field.role };
        }
        if let Some(key) = &self.shape.nest_under {
            out.push(b'{');
            write::string(out, key.as_bytes());
            out.push(b':');
            Renaming { is_reserved: &|_| false, ..renaming }.write(out, &self.rest);
            out.push(b'}');
        } else {
            let of_origin = self.origin.current().log.as_ref().map(|(key, _)| *key);
            let own_log_members = [of_origin, view.row.level.map(|_| "level")];
            let clashes_in_log = |fields: &[Field], key: &[u8]| {
                own_log_members.iter().flatten().any(|name| has_in_log(text, fields, key, name))
            };
            let is_reserved = |key: &[u8]| {
                let set = key.split(|&byte| byte == b'.').next().unwrap_or_default();
                let is_misfit =
                    || tape::member(text, &self.rest, key).is_some_and(|own| own.field.kind != Kind::Object);
                (renaming.is_reserved)(key)
                    || key == TIME_KEY
                    || OWN_SETS.iter().any(|own| own.as_bytes() == set)
                    || clashes_in_log(&self.rest, key)
                    || (FIELD_SETS.iter().any(|known| known.as_bytes() == key) && is_misfit())
            };
            Renaming { is_reserved: &is_reserved, ..renaming }.write(out, &self.rest);
            // Those have gone under other keys, so the schema's `log` is not merged with them.
            let mut place = 0;
            while let Some(&Field { key, descendants, role, .. }) = self.rest.get(place) {
                if role != Role::Shadowed && clashes_in_log(&self.rest, text.at(key)) {
                    self.rest[place].role = Role::Shadowed;
                }
                place += 1 + descendants as usize;
            }
        }
        if has_schema {
            // With nesting, no field of the record's is beside those of the schema.
            self.rest.retain(|_| !is_nested);
            self.add_ecs(out, view, meanings.into_iter().flatten());
        }
    }

    fn add_ecs<'a>(
        &mut self,
        out: &mut Buffer,
        view: &View<'a>,
        meanings: impl Iterator<Item = (&'static str, &'static str, &'a [u8])>,
    ) {
        let Self { origin, rest, value, set, .. } = self;
        let (origin, text) = (origin.current(), view.row.text);
        if let Some(message) =
            with_role(view.row.fields, Role::Message).and_then(|message| view.text_of(message, value))
        {
            add_text(out, "message", message);
        }
        // A field set that the record has too is added to by dotted keys, which the server merges with it.
        let mut add_set = |name: &str, members_of_set: &[Option<(&str, SetMember<'_>)>]| {
            let is_shared =
                members(rest).any(|own| own.field.kind == Kind::Object && text.at(own.field.key) == name.as_bytes());
            set.clear();
            set.extend(b"{}");
            for (key, value) in members_of_set.iter().flatten() {
                let dotted = is_shared.then(|| format!("{name}.{key}"));
                let (object, key) = dotted.as_deref().map_or((&mut *set, *key), |dotted| (&mut *out, dotted));
                match value {
                    _ if is_shared && tape::member(text, rest, key.as_bytes()).is_some() => {}
                    SetMember::Text(text) => add_text(object, key, text),
                    SetMember::Json(json) => add_member(object, key.as_bytes(), json.as_bytes()),
                }
            }
            if set.len() > 2 {
                add_member(out, name.as_bytes(), set);
            }
        };
        let level = view.row.level.map(|level| ("level", SetMember::Text(level.name().as_bytes())));
        add_set("log", &[level, origin.log.as_ref().map(|(key, json)| (*key, SetMember::Json(json)))]);
        for (name, role) in [("trace", Role::TraceId), ("span", Role::SpanId)] {
            add_set(
                name,
                &[with_role(view.row.fields, role).map(|id| ("id", SetMember::Text(text.at(id.field.value))))],
            );
        }
        let mut names_service =
            View { row: tape::Row { fields: rest, ..view.row }, ..*view }.field("service.name").is_some();
        for (name, key, value) in meanings {
            names_service |= name == "service";
            add_set(name, &[Some((key, SetMember::Text(value)))]);
        }
        add_set(
            "service",
            &[origin
                .service
                .as_ref()
                .filter(|_| !names_service)
                .map(|name| ("name", SetMember::Text(name.as_bytes())))],
        );
        view.row.stream.into_iter().for_each(|stream| add_text(out, "stream", stream.name().as_bytes()));
        origin.sets.iter().for_each(|(key, json)| add_member(out, key.as_bytes(), json.as_bytes()));
    }
}

/// Whether the field `key` would give `log` the member `name`, by its dots or by what is inside it.
fn has_in_log(text: &Buffer, fields: &[Field], key: &[u8], name: &str) -> bool {
    let starts_with_name = |path: &[u8]| path.split(|&byte| byte == b'.').next() == Some(name.as_bytes());
    match key.strip_prefix(b"log") {
        Some([b'.', path @ ..]) => starts_with_name(path),
        Some([]) => tape::member(text, fields, key)
            .is_some_and(|log| members(log.inside).any(|inner| starts_with_name(text.at(inner.field.key)))),
        _ => false,
    }
}

enum SetMember<'a> {
    Text(&'a [u8]),
    Json(&'a str),
}

/// The Kubernetes names are where Filebeat has them.
fn ecs_origin(origin: &Origin, attributes: &Attributes, dots: Dots) -> EcsOrigin {
    let (facts, name) = (attributes.container.as_deref(), |name| attributes.name(name));
    let pairs = |pairs| serde_json::from_slice::<Value>(&json::pairs(pairs, dots)).ok();
    let mut sets = json!({
        "host": { "name": name(Name::Host) },
        "container": {
            "name": name(Name::Container),
            "id": attributes.get(CONTAINER_ID),
            "image": { "name": facts.and_then(|facts| facts.image.as_ref()) },
        },
        "kubernetes": {
            "namespace": name(Name::Namespace),
            "pod": { "name": name(Name::Pod), "uid": attributes.get(POD_UID) },
            "container": { "name": name(Name::Container) },
            "node": { "name": attributes.get(NODE) },
            "labels": facts.and_then(|facts| pairs(&facts.labels)),
            "annotations": facts.and_then(|facts| pairs(&facts.named_annotations)),
        },
        "ecs": { "version": ECS_VERSION },
    });
    for (key, owner) in attributes.iter() {
        if let Some(kind) = key.strip_prefix("k8s.").and_then(|key| key.strip_suffix(".name")) {
            let kubernetes = sets["kubernetes"].as_object_mut().expect("it was made above");
            kubernetes.entry(kind).or_insert(json!({ "name": owner }));
        }
    }
    prune(&mut sets);
    let of_peer = name(Name::Peer).map(|peer| ("source", json!({ "address": peer }).to_string()));
    EcsOrigin {
        sets: sets.as_object().into_iter().flatten().map(|(key, set)| (key.clone(), set.to_string())).collect(),
        log: of_peer.or_else(|| origin.path().map(|_| ("file", json!({ "path": origin.source_name() }).to_string()))),
        service: name(Name::Service).map(str::to_owned),
    }
}

/// Takes out the nulls, and the objects that have nothing else.
fn prune(value: &mut Value) {
    if let Value::Object(object) = value {
        object.values_mut().for_each(prune);
        object.retain(|_, member| !member.is_null() && member.as_object().is_none_or(|inner| !Map::is_empty(inner)));
    }
}
