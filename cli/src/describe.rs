//! From a document and the environment to the engine's description of a run.

use crate::document::{Document, Entry, Fault, PipelineSection};
use crate::flag::Scope;
use crate::otel;
use crate::values::{self, variable};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use lograil_engine::{Input, Output, Pipeline, Settings, Target, Terminal};
use std::io::{self, IsTerminal};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::SystemTime;

pub(crate) const NOT_A_LISTENER: &str = "it is for listeners: tcp://, udp:// or otlp://";

#[derive(Default)]
pub(crate) struct Run {
    pub(crate) pipelines: Vec<Pipeline>,
    pub(crate) settings: Settings,
    pub(crate) stats: bool,
    pub(crate) admin: Option<SocketAddr>,
}

#[derive(Default)]
pub(crate) struct PipelineDraft {
    pub(crate) pipeline: Pipeline,
    pub(crate) before: Option<usize>,
    pub(crate) after: Option<usize>,
    pub(crate) context: usize,
    now: Timestamp,
}

impl PipelineDraft {
    pub(crate) fn time(&self, text: &str, start: Option<SystemTime>) -> Result<SystemTime, String> {
        // The engine reports a zone that doesn't exist.
        let named = |name: &str| jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(name).ok();
        let zone = self.pipeline.time_zone.as_deref().and_then(named).unwrap_or_else(TimeZone::system);
        values::time(text, &zone, self.now, start)
    }
}

pub(crate) fn run(document: &Document) -> Result<Run, Fault> {
    let (mut run, mut state_root) = (Run::default(), None);
    for entry in &document.entries {
        match entry.flag.scope {
            Scope::Run(apply) => entry.read(|value| apply(&mut run, value))?,
            _ => state_root = Some(entry.read(|value| Ok(value.path.to_owned()))?),
        }
    }
    if let (None, Some(threads)) = (run.settings.threads, variable("LOGRAIL_THREADS")) {
        run.settings.threads = Some(values::number(&threads).map_err(|reason| format!("LOGRAIL_THREADS: {reason}"))?);
    }
    run.settings.simd = variable("LOGRAIL_SIMD");
    for section in &document.pipelines {
        let pipeline = run.pipelines.push_mut(pipeline(section, document.config.is_some())?);
        if document.config.is_some()
            && pipeline.state_dir.is_none()
            && pipeline.outputs.iter().any(|output| output.checkpoint)
        {
            let root = state_root.clone().or_else(usual_state_root).ok_or_else(|| Fault {
                place: section.place,
                message: "set state_dir, because none of STATE_DIRECTORY, XDG_STATE_HOME and HOME is set".to_owned(),
            })?;
            pipeline.state_dir = Some(root.join(&pipeline.name));
        }
    }
    let outputs = run.pipelines.iter_mut().flat_map(|pipeline| &mut pipeline.outputs);
    let items = document.pipelines.iter().flat_map(|section| &section.outputs);
    let otlp: Vec<_> = outputs.zip(items).filter(|(output, _)| output.takes("resource").is_ok()).collect();
    let is_alone = otlp.len() == 1;
    for (output, item) in otlp {
        otel::complete(output, &item[0].read(|to| Ok(to.text.to_owned()))?, is_alone)?;
    }
    Ok(run)
}

fn usual_state_root() -> Option<PathBuf> {
    // systemd lists several with colons.
    let of_service = std::env::var_os("STATE_DIRECTORY").and_then(|list| std::env::split_paths(&list).next());
    let absolute = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let of_user = absolute("XDG_STATE_HOME").or_else(|| Some(absolute("HOME")?.join(".local/state")));
    of_service.filter(|path| !path.as_os_str().is_empty()).or(of_user.map(|root| root.join("lograil")))
}

fn pipeline(section: &PipelineSection, is_in_config: bool) -> Result<Pipeline, Fault> {
    let mut draft = PipelineDraft { now: Timestamp::now(), ..PipelineDraft::default() };
    // Times are read in the zone, and a window's end may depend on its start.
    let mut entries: Vec<_> = section.entries.iter().collect();
    entries.sort_by_key(|entry| (entry.flag.long != "tz", entry.flag.long == "until"));
    for entry in entries {
        if let Scope::Pipeline(apply) = entry.flag.scope {
            entry.read(|value| apply(&mut draft, value))?;
        }
    }
    let PipelineDraft { mut pipeline, before, after, context, .. } = draft;
    (pipeline.context_before, pipeline.context_after) = (before.unwrap_or(context), after.unwrap_or(context));
    (pipeline.name, pipeline.wait_for_paths) = (section.name.clone(), is_in_config);
    pipeline.inputs = section.inputs.iter().map(|item| input(item)).collect::<Result<_, _>>()?;
    pipeline.outputs = section.outputs.iter().map(|item| output(item, !is_in_config)).collect::<Result<_, _>>()?;
    Ok(pipeline)
}

pub(crate) fn input_takes(input: &Input, setting: &str) -> Result<(), &'static str> {
    if let Input::Listen(listener) = input { listener.takes(setting) } else { Err(NOT_A_LISTENER) }
}

pub(crate) fn input(item: &[Entry]) -> Result<Input, Fault> {
    let mut input = item[0].read(|source| values::source(source.path))?;
    for entry in &item[1..] {
        input_takes(&input, entry.flag.setting).map_err(|reason| entry.fault(reason))?;
        if let (Input::Listen(listener), Scope::Listener(apply)) = (&mut input, entry.flag.scope) {
            entry.read(|value| apply(listener, value))?;
        }
    }
    Ok(input)
}

pub(crate) fn output(item: &[Entry], checkpoints_stdout: bool) -> Result<Output, Fault> {
    let mut output = Output::new(item[0].read(|to| values::target(to.text))?);
    let is_stdout = output.target == Target::Stdout;
    (output.color, output.checkpoint) = (shows_color(&output.target), checkpoints_stdout || !is_stdout);
    let known = |cells: u16, usual| if cells == 0 { usual } else { cells.into() };
    let size = rustix::termios::tcgetwinsize(io::stdout()).ok().filter(|_| is_stdout);
    output.terminal = size.map(|size| Terminal::new(known(size.ws_col, 80), known(size.ws_row, 24)));
    for entry in item {
        if let Scope::Output(apply) = entry.flag.scope {
            entry.read(|value| apply(&mut output, value))?;
        }
    }
    item.iter().try_for_each(|entry| output.takes(entry.flag.setting).map_err(|reason| entry.fault(reason)))?;
    Ok(output)
}

pub(crate) fn shows_color(target: &Target) -> bool {
    let is_wanted = variable("NO_COLOR").is_none() && variable("TERM").as_deref() != Some("dumb");
    *target == Target::Stdout && io::stdout().is_terminal() && is_wanted
}
