//! The pretty layout: `2026-01-01 12:00:00.000 WARN  message key=value`

use super::LayoutPlan;
use super::painter::{Breaks, Ink, Labels, Painter, escape_controls, level_style};
use crate::base::clock::{MILLISECOND, SECOND};
use crate::config::Format;
use crate::output::renderer::{Renderer, Rendering};
use crate::record::origin::Origin;
use crate::record::times::{Zone, timestamp};
use crate::record::view::View;
use anstyle::{AnsiColor, Style};
use lograil_kernel::buffer::{Buffer, Span};
use lograil_kernel::json;
use lograil_kernel::level::Level;
use lograil_kernel::tape::{Field, Kind, Member, Role, members, with_role};
use std::fmt::Write;
use std::sync::Arc;

/// A shorter value of several lines is clearer in quotes, with its newlines escaped.
const SHORTEST_TRACE: usize = 16;

pub(super) struct Pretty {
    painter: Painter,
    zone: Zone,
    /// The last second that was written, and its text.
    second: (i64, String),
    faint: Ink,
    key: Ink,
    /// The name of each level, with its ink and padding.
    levels: [Buffer; 6],
    /// The keys of the objects around the field that is being written, each with a dot after it.
    path: Vec<u8>,
    scratch: Buffer,
}

/// A record's fields are gone through twice, and each is written in one of the two.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Pass {
    OnItsLine,
    /// Values of several lines, such as stack traces, come below the record.
    Below,
}

impl Pretty {
    pub(super) fn new(plan: &LayoutPlan) -> Self {
        let level = |level: Level| {
            let mut text = Buffer::default();
            plan.ink(level_style(level)).write(&mut text, |out| out.extend(level.label().as_bytes()));
            text.extend(&b"      "[level.label().len()..]);
            text
        };
        Self {
            painter: Painter::new(plan, if plan.many_sources { Labels::Aligned } else { Labels::Hidden }),
            zone: plan.zone.clone(),
            second: (i64::MIN, String::new()),
            faint: plan.ink(Style::new().dimmed()),
            key: plan.ink(AnsiColor::Cyan.on_default()),
            levels: Level::ALL.map(level),
            path: Vec::new(),
            scratch: Buffer::default(),
        }
    }

    fn time(&mut self, out: &mut Buffer, time: i64) {
        if self.second.0 != time.div_euclid(SECOND) {
            self.second.0 = time.div_euclid(SECOND);
            self.second.1.clear();
            let _ = write!(self.second.1, "{}", self.zone.to_datetime(timestamp(time)).strftime("%F %T"));
        }
        let milliseconds = time.rem_euclid(SECOND) / MILLISECOND;
        let digit = |place: i64| b'0' + (milliseconds / place % 10) as u8;
        self.faint.write(out, |out| {
            out.extend(self.second.1.as_bytes());
            out.extend(&[b'.', digit(100), digit(10), digit(1)]);
        });
        out.push(b' ');
    }

    /// Later lines are indented, so that a message can't pass for another record.
    fn message(&self, out: &mut Buffer, message: &[u8]) {
        let mut rest = message.trim_ascii_end();
        while let Some(newline) = memchr::memchr(b'\n', rest) {
            self.painter.text(out, rest[..newline].strip_suffix(b"\r").unwrap_or(&rest[..newline]));
            out.extend(b"\n    ");
            rest = &rest[newline + 1..];
        }
        self.painter.text(out, rest);
    }

    /// Writes the fields that belong to this pass, those inside objects by their paths. Tells whether any are left for
    /// the other.
    fn fields(&mut self, out: &mut Buffer, view: &View<'_>, fields: &[Field], message: Span, pass: Pass) -> bool {
        let (text, start, mut has_others) = (view.row.text, self.path.len(), false);
        for member in members(fields) {
            let Field { key, value, kind, role, .. } = *member.field;
            match role {
                Role::Time | Role::Message => continue,
                Role::Level if view.row.level.is_some() => continue,
                // The message shows the pairs that were taken from it.
                _ if message.contains(key) => continue,
                _ if kind == Kind::Object && !member.inside.is_empty() => {
                    self.path.extend_from_slice(text.at(key));
                    self.path.push(b'.');
                    has_others |= self.fields(out, view, member.inside, message, pass);
                    self.path.truncate(start);
                    continue;
                }
                _ => {}
            }
            let is_trace = kind == Kind::Text
                && value.len() > SHORTEST_TRACE
                && text.has_any(value, b"\n")
                && text.at(value).trim_ascii().contains(&b'\n');
            if is_trace != (pass == Pass::Below) {
                has_others = true;
                continue;
            }
            out.extend(if is_trace { b"\n  " } else { b"" });
            self.key.write(out, |out| {
                if start > 0 {
                    escape_controls(out, &self.path, Breaks::Escaped);
                }
                escape_controls(out, text.at(key), Breaks::Escaped);
            });
            if is_trace {
                out.extend(b":\n    ");
                self.message(out, text.at(value));
            } else {
                out.push(b'=');
                self.value(out, text, member);
                out.push(b' ');
            }
        }
        has_others
    }

    #[inline]
    fn value(&mut self, out: &mut Buffer, text: &Buffer, member: Member<'_>) {
        let value = text.at(member.field.value);
        let is_word =
            || !value.is_empty() && !value.iter().fold(false, |any, &byte| any | (byte <= b' ') | (byte == b'"'));
        match member.field.kind {
            Kind::Text if is_word() => self.painter.text(out, value),
            Kind::Integer | Kind::Decimal => self.painter.text(out, value),
            _ => {
                self.scratch.clear();
                json::write::value(&mut self.scratch, text, member);
                self.painter.text(out, &self.scratch);
            }
        }
    }
}

impl Renderer for Pretty {
    fn begin(&mut self, _: &mut Buffer, origin: &Arc<Origin>, _: i64) {
        self.painter.set_origin(origin);
    }

    fn record(&mut self, out: &mut Buffer, view: &View<'_>) -> Rendering {
        let (text, fields) = (view.row.text, view.row.fields);
        self.painter.gap(out, view.record);
        if view.parsed.keeps_text && view.parsed.format != Some(Format::Syslog) && !view.parsed.extracted {
            self.painter.line(out, text, view.record);
            return Rendering::Written;
        }
        out.extend(&self.painter.label);
        let start = out.len();
        if let Some(time) = view.row.time {
            self.time(out, time);
        }
        if let Some(level) = view.row.level {
            out.extend(&self.levels[level as usize]);
        }
        let message = with_role(fields, Role::Message);
        if let Some(message) = message {
            match message.field.kind {
                Kind::Text => self.message(out, text.at(message.field.value)),
                _ => self.value(out, text, message),
            }
            out.push(b' ');
        }
        let message = message.map_or(Span { start: u32::MAX, end: u32::MAX }, |message| message.field.value);
        let has_traces = self.fields(out, view, fields, message, Pass::OnItsLine);
        if out.len() == start {
            out.extend(b"{} ");
        }
        out.truncate(out.len() - 1);
        if has_traces {
            self.fields(out, view, fields, message, Pass::Below);
        }
        out.push(b'\n');
        Rendering::Written
    }
}
