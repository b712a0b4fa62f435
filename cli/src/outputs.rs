//! The `--to` flags, and which of them each output option is for.

use crate::{otel, values};
use lograil_engine::{Layout, Output, Target, Terminal};
use std::io;

/// An option that came before any `--to`.
struct Shared {
    flag: &'static str,
    setting: &'static str,
    apply: Box<dyn Fn(&mut Output)>,
    uses: usize,
}

#[derive(Default)]
pub(crate) struct Outputs {
    /// Each with whether the environment gave its URL.
    list: Vec<(Output, bool)>,
    shared: Vec<Shared>,
    /// The flag that is being read, and the engine's name for it.
    pub(crate) current: (&'static str, &'static str),
    pub(crate) layout: Option<Layout>,
    pub(crate) meta: Option<bool>,
    pub(crate) color: Option<bool>,
}

impl Outputs {
    pub(crate) fn add(&mut self, text: &str) -> Result<(), String> {
        let from_environment = matches!(text, "otlp" | "otlp-grpc");
        let target = if from_environment { otel::target(text == "otlp-grpc")? } else { values::target(text)? };
        let mut output = Output::new(target);
        for shared in &mut self.shared {
            if output.takes(shared.setting).is_ok() {
                (shared.apply)(&mut output);
                shared.uses += 1;
            }
        }
        self.list.push((output, from_environment));
        Ok(())
    }

    /// Applies the current flag to the `--to` before it, or to all that take it if there is none.
    pub(crate) fn set<T: Clone + 'static>(
        &mut self,
        value: Result<T, String>,
        apply: fn(&mut Output, T),
    ) -> Result<(), String> {
        let (value, (flag, setting)) = (value?, self.current);
        match self.list.last_mut() {
            Some((output, _)) => output.takes(setting).map(|()| apply(output, value))?,
            None => self.shared.push(Shared {
                flag,
                setting,
                apply: Box::new(move |output| apply(output, value.clone())),
                uses: 0,
            }),
        }
        Ok(())
    }

    pub(crate) fn finish(mut self, stdout_shows_color: bool) -> Result<Vec<Output>, String> {
        if self.list.is_empty() {
            self.add("stdout")?;
        }
        for Shared { flag, setting, uses, .. } in &self.shared {
            match uses {
                0 => self.require_a_use(flag, setting)?,
                2.. if *setting == "headers" || *flag == "tenant" => {
                    return Err(format!("--{flag}: with several outputs, put it after the --to that it is for"));
                }
                _ => {}
            }
        }
        let otlp_outputs = self.list.iter().filter(|(output, _)| output.takes("resource").is_ok()).count();
        for (output, from_environment) in &mut self.list {
            if output.takes("resource").is_ok() {
                otel::complete(output, *from_environment || otlp_outputs == 1)?;
            }
            let is_stdout = output.target == Target::Stdout;
            if output.takes("layout").is_ok() {
                (output.layout, output.color) = (self.layout, self.color.unwrap_or(is_stdout && stdout_shows_color));
            }
            output.meta = self.meta.filter(|_| output.takes("meta").is_ok());
            let known = |cells: u16, usual| if cells == 0 { usual } else { cells.into() };
            let size = rustix::termios::tcgetwinsize(io::stdout()).ok().filter(|_| is_stdout);
            output.terminal = size.map(|size| Terminal::new(known(size.ws_col, 80), known(size.ws_row, 24)));
        }
        self.layout.map_or(Ok(()), |_| self.require_a_use("output", "layout"))?;
        self.meta.filter(|&on| on).map_or(Ok(()), |_| self.require_a_use("meta", "meta"))?;
        Ok(self.list.into_iter().map(|(output, _)| output).collect())
    }

    fn require_a_use(&self, flag: &str, setting: &str) -> Result<(), String> {
        let uses = self.list.iter().map(|(output, _)| output.takes(setting));
        uses.reduce(Result::or).unwrap_or(Ok(())).map_err(|reason| format!("--{flag}: {reason}"))
    }
}
