//! Sending each record where a template says: to a path, an index or a tenant. What the template gives is its [`Key`].
//!
//! Log text is not trusted. So each kind says how a value is made safe, and the number of values in use has a cap.

use super::payload::Key;
use super::renderer::{Renderer, Rendering};
use super::template::{Template, TimedTexts};
use crate::base::clock::SECOND;
use crate::base::error::Error;
use crate::base::notice::Notice;
use crate::base::output_state::OutputState;
use crate::base::sync::{OnceFlag, lock};
use crate::config::Output;
use crate::record::origin::{Origin, PerOrigin};
use crate::record::selector::OriginValue;
use crate::record::view::View;
use hashbrown::HashMap;
use jiff::tz::TimeZone;
use lograil_kernel::buffer::Buffer;
use std::sync::{Arc, Mutex};

const USUAL_FALLBACK: &str = "unknown";
const MINUTE: i64 = 60 * SECOND;
/// Values that have not been used for this many minutes give up their places to new ones.
const IDLE_MINUTES: i64 = 60;
const MAX_CACHED_KEYS: usize = 16_384;

/// Which values are in use, up to a cap. All the scanners of an output share this.
pub(super) struct Admissions {
    limit: usize,
    /// Each has the minute of its last use. The second is the minute in which idle ones were last looked for.
    in_use: Mutex<(HashMap<Vec<u8>, i64>, i64)>,
    has_overflowed: OnceFlag,
}

impl Admissions {
    pub(super) fn new(output: &Output, usual_limit: usize) -> Result<Self, Error> {
        match output.max_routes.unwrap_or(usual_limit) {
            0 => Err(Error::invalid("max_routes", "must be at least 1")),
            limit => Ok(Self { limit, in_use: Mutex::default(), has_overflowed: OnceFlag::default() }),
        }
    }

    /// Tells whether `values` may be used at the time `wall`. The first refusal is reported.
    pub(super) fn admit(&self, values: &[u8], wall: i64, output: &OutputState) -> bool {
        let ((in_use, swept), minute) = (&mut *lock(&self.in_use), wall / MINUTE);
        if in_use.len() >= self.limit && std::mem::replace(swept, minute) != minute {
            in_use.retain(|_, used| minute - *used < IDLE_MINUTES);
        }
        let has_room = in_use.len() < self.limit || in_use.contains_key(values);
        if has_room {
            in_use.entry_ref(values).insert(minute);
        } else if self.has_overflowed.raise() {
            output.notifier.tell(Notice::ManyRoutes { output: output.name.clone(), limit: self.limit });
        }
        has_room
    }
}

/// Appends a value in a form that is safe, and has at most this many bytes. It appends nothing if there is no such form.
pub(super) type Escape = fn(&mut Vec<u8>, &[u8], usize);

/// What a kind of output asks of its routes.
pub(super) struct RouteRules {
    pub(super) escape: Escape,
    /// How long a name may be, or each part of a path.
    pub(super) longest_name: usize,
    /// How long all parts may be together.
    pub(super) longest_route: usize,
    pub(super) usual_limit: usize,
    pub(super) dates: Dates,
}

/// What becomes of a template's date codes in its keys.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dates {
    /// They take the record's time in UTC.
    Filled,
    /// The kind fills them in itself, so that one request can have several dates.
    Kept,
}

pub(super) struct Routes {
    template: Template,
    rules: RouteRules,
    longest_value: usize,
    admissions: Admissions,
}

impl Routes {
    pub(super) fn new(template: Template, rules: RouteRules, output: &Output) -> Result<Arc<Self>, Error> {
        // With a NUL for each field, this shows how much room is left in each part of a path.
        let outline = TimedTexts::new(&template, TimeZone::UTC).at(0).join("\0");
        let parts = outline.split('/').map(|part| (part, rules.longest_name));
        let rooms = parts.chain([(&*outline, rules.longest_route)]).filter_map(|(text, longest)| {
            // Some dates are longer than others.
            longest.saturating_sub(text.len() + 16).checked_div(text.matches('\0').count())
        });
        let (longest_value, admissions) = (rooms.min().unwrap_or(0), Admissions::new(output, rules.usual_limit)?);
        Ok(Arc::new(Self { template, rules, longest_value, admissions }))
    }

    /// The route of a record that has none of the fields, at this time.
    pub(super) fn fallback(&self, time: i64) -> String {
        let mut timed = TimedTexts::new(&self.template, TimeZone::UTC);
        let mut name = Vec::new();
        self.join(if self.rules.dates == Dates::Kept { &self.template.texts } else { timed.at(time) }, b"", &mut name);
        String::from_utf8_lossy(&name).into_owned()
    }

    /// Each of `values` ends in a NUL. One that is empty or missing is the field's fallback.
    fn join(&self, texts: &[String], values: &[u8], name: &mut Vec<u8>) {
        let mut values = values.split(|&byte| byte == 0);
        for (text, field) in texts.iter().zip(self.template.fields.iter().map(Some).chain([None])) {
            name.extend(text.as_bytes());
            let fallback = field.map_or("", |field| field.fallback.as_deref().unwrap_or(USUAL_FALLBACK));
            name.extend(values.next().filter(|value| !value.is_empty()).unwrap_or(fallback.as_bytes()));
        }
    }

    pub(super) fn router(self: &Arc<Self>, output: &Arc<OutputState>) -> Router {
        Router {
            routes: self.clone(),
            output: output.clone(),
            origin: PerOrigin::default(),
            texts: TimedTexts::new(&self.template, TimeZone::UTC),
            wall: 0,
            known: HashMap::new(),
            key: Key::default(),
            values: Vec::new(),
            name: Vec::new(),
            last_name: None,
            scratch: Buffer::default(),
        }
    }

    /// Gives the records of `inner` their keys.
    pub(super) fn renderer(self: &Arc<Self>, inner: Box<dyn Renderer>, output: &Arc<OutputState>) -> Box<dyn Renderer> {
        Box::new(Routed { router: self.router(output), inner })
    }
}

/// Finds the key of each record, on one scanner.
pub(super) struct Router {
    routes: Arc<Routes>,
    output: Arc<OutputState>,
    origin: PerOrigin<Vec<OriginValue>>,
    texts: TimedTexts,
    wall: i64,
    /// The keys that names have had in this minute.
    known: HashMap<Vec<u8>, Key>,
    key: Key,
    values: Vec<u8>,
    name: Vec<u8>,
    last_name: Option<Vec<u8>>,
    scratch: Buffer,
}

impl Router {
    pub(super) fn begin(&mut self, origin: &Arc<Origin>, wall: i64) {
        self.origin.change_to(origin, |attributes| self.routes.template.of_origin(origin, attributes));
        if std::mem::replace(&mut self.wall, wall) / MINUTE != wall / MINUTE {
            self.known.clear();
            self.last_name = None;
        }
    }

    /// Takes up the key of a record, and tells whether that is another than the last one's.
    pub(super) fn route(&mut self, view: &View<'_>) -> bool {
        let Routes { template, rules, longest_value, admissions } = &*self.routes;
        self.values.clear();
        for (field, of_origin) in template.fields.iter().zip(self.origin.current()) {
            if let Some(value) = field.selector.value(view, of_origin, &mut self.scratch) {
                (rules.escape)(&mut self.values, value, *longest_value);
            }
            self.values.push(0);
        }
        let texts = if rules.dates == Dates::Kept {
            &template.texts
        } else {
            self.texts.at(view.row.time.unwrap_or(self.wall))
        };
        self.name.clear();
        self.routes.join(texts, &self.values, &mut self.name);
        if self.last_name.as_ref() == Some(&self.name) {
            return false;
        }
        self.last_name.get_or_insert_default().clone_from(&self.name);
        if self.known.len() == MAX_CACHED_KEYS {
            self.known.clear();
        }
        let key = self.known.entry_ref(&self.name[..]).or_insert_with(|| {
            let is_fallback = self.values.iter().all(|&byte| byte == 0);
            let is_admitted = is_fallback || admissions.admit(&self.values, self.wall, &self.output);
            let mut name = Vec::new();
            self.routes.join(texts, if is_admitted { &self.values } else { b"" }, &mut name);
            Key::new(vec![String::from_utf8_lossy(&name).into_owned()])
        });
        std::mem::replace(&mut self.key, key.clone()) != *key
    }

    pub(super) fn key(&self) -> &Key {
        &self.key
    }
}

struct Routed {
    router: Router,
    inner: Box<dyn Renderer>,
}

impl Renderer for Routed {
    fn begin(&mut self, out: &mut Buffer, origin: &Arc<Origin>, wall: i64) {
        self.router.begin(origin, wall);
        self.inner.begin(out, origin, wall);
    }

    fn record(&mut self, out: &mut Buffer, view: &View<'_>) -> Rendering {
        if self.router.route(view) { Rendering::NewKey } else { self.inner.record(out, view) }
    }

    fn end(&mut self, out: &mut Buffer) {
        self.inner.end(out);
    }

    fn take_cut_records(&mut self) -> u64 {
        self.inner.take_cut_records()
    }

    fn key(&self) -> Key {
        self.router.key().clone()
    }
}
