//! The pretty layout: `2026-01-01 12:00:00.000 WARN  message key=value`

use super::LayoutPlan;
use super::painter::{Breaks, Ink, Labels, Painter, escape_controls};
use crate::base::clock::{MILLISECOND, SECOND};
use crate::config::Format;
use crate::output::renderer::{Renderer, Rendering};
use crate::record::origin::Origin;
use crate::record::times::{Zone, timestamp};
use crate::record::view::View;
use anstyle::{AnsiColor, Style};
use lograil_kernel::buffer::Buffer;
use lograil_kernel::json;
use lograil_kernel::level::Level;
use lograil_kernel::tape::{Kind, Member, Role, members, with_role};
use std::fmt::Write;
use std::sync::Arc;

pub(super) struct Pretty {
    painter: Painter,
    zone: Zone,
    /// The last second that was written, and its text.
    second: (i64, String),
    faint: Ink,
    key: Ink,
    /// The name of each level, with its ink and padding.
    levels: [Buffer; 6],
    scratch: Buffer,
}

impl Pretty {
    pub(super) fn new(plan: &LayoutPlan) -> Self {
        let level = |level: Level, ink: Style| {
            let mut text = Buffer::default();
            plan.ink(ink).write(&mut text, |out| out.extend(level.label().as_bytes()));
            text.extend(&b"      "[level.label().len()..]);
            text
        };
        Self {
            painter: Painter::new(plan, if plan.many_sources { Labels::Shown } else { Labels::Hidden }),
            zone: plan.zone.clone(),
            second: (i64::MIN, String::new()),
            faint: plan.ink(Style::new().dimmed()),
            key: plan.ink(AnsiColor::Cyan.on_default()),
            levels: [
                level(Level::Trace, Style::new().dimmed()),
                level(Level::Debug, AnsiColor::Blue.on_default()),
                level(Level::Info, AnsiColor::Green.on_default()),
                level(Level::Warn, AnsiColor::Yellow.on_default().bold()),
                level(Level::Error, AnsiColor::Red.on_default().bold()),
                level(Level::Fatal, AnsiColor::Red.on_default().bold().invert()),
            ],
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
            self.painter.text(out, &rest[..newline]);
            out.extend(b"\n    ");
            rest = &rest[newline + 1..];
        }
        self.painter.text(out, rest);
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
        for member in members(fields) {
            match member.field.role {
                Role::Time | Role::Message => continue,
                Role::Level if view.row.level.is_some() => continue,
                // The message shows the pairs that were taken from it.
                _ if message.is_some_and(|message| message.field.value.contains(member.field.key)) => continue,
                _ => {}
            }
            self.key.write(out, |out| escape_controls(out, text.at(member.field.key), Breaks::Escaped));
            out.push(b'=');
            self.value(out, text, member);
            out.push(b' ');
        }
        if out.len() == start {
            out.extend(b"{} ");
        }
        out.truncate(out.len() - 1);
        out.push(b'\n');
        Rendering::Written
    }
}
