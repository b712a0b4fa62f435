//! From a document and the environment to the engine's description of a run.

use super::document::{Document, Entry, Fault, PipelineSection, Syntax};
use super::drafts::{PipelineDraft, Run};
use super::flag::{Flag, Scope};
use super::{otel, values};
use crate::environment::{shows_color, variable};
use jiff::Timestamp;
use lograil_engine::command::OutputSetting;
use lograil_engine::{Input, Multiline, Output, Pipeline, Target, Terminal};
use std::io;
use std::path::PathBuf;

pub(super) const NOT_A_LISTENER: &str = "it is for listeners, such as tcp://ADDRESS";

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
    if let Some(interval) = variable("LOGRAIL_RESCAN") {
        let interval = values::duration(&interval).map_err(|reason| format!("LOGRAIL_RESCAN: {reason}"))?;
        run.settings.rescan_interval = Some(interval);
    }
    run.settings.last_report_lists_files = false;
    run.settings.simd = variable("LOGRAIL_SIMD");
    for section in &document.pipelines {
        let pipeline = run.pipelines.push_mut(pipeline(section, document.syntax())?);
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
    let otlp: Vec<_> = outputs.zip(items).filter(|(output, _)| output.takes(OutputSetting::Resource)).collect();
    let count = otlp.len();
    for (output, item) in otlp {
        otel::complete(output, &item[0].read(|to| Ok(to.text.to_owned()))?, count)?;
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

fn pipeline(section: &PipelineSection, syntax: Syntax) -> Result<Pipeline, Fault> {
    let mut draft = PipelineDraft { now: Timestamp::now(), ..PipelineDraft::default() };
    // Times are read in the zone, and a window's end may depend on its start.
    let mut entries: Vec<_> = section.entries.iter().collect();
    entries.sort_by_key(|entry| (entry.flag.long != "tz", entry.flag.long == "until"));
    for entry in entries {
        match entry.flag.scope {
            Scope::Pipeline(apply) => entry.read(|value| apply(&mut draft, value))?,
            Scope::Reading(apply) => entry.read(|value| apply(&mut draft.reading, value))?,
            _ => {}
        }
    }
    let PipelineDraft {
        mut pipeline,
        reading,
        follow,
        summary,
        level,
        before,
        after,
        context,
        watches_pods,
        kubernetes,
        ..
    } = draft;
    if !watches_pods && (kubernetes.node.is_some() || !kubernetes.annotations.is_empty()) {
        let entry = section.entries.iter().find(|entry| matches!(entry.flag.long, "node" | "pod-annotation"));
        return Err(entry.expect("one of them has set it").fault("it is for a pipeline with kubernetes"));
    }
    pipeline.kubernetes = watches_pods.then_some(kubernetes);
    pipeline.format = reading.format.unwrap_or(pipeline.format);
    pipeline.multiline = reading.multiline.or(level.map(|_| Multiline::Auto));
    pipeline.conditions.extend(level.map(|level| format!("_level >= '{level}'")));
    pipeline.encoding = reading.encoding;
    pipeline.time_zone = reading.time_zone;
    pipeline.time_format = reading.time_format;
    pipeline.time_field = reading.time_field;
    pipeline.level_field = reading.level_field;
    pipeline.message_field = reading.message_field;
    for (index, item) in section.inputs.iter().enumerate() {
        for entry in item {
            if let Scope::Reading(apply) = entry.flag.scope {
                entry.read(|value| apply(pipeline.input_options.entry(index).or_default(), value))?;
            }
        }
    }
    pipeline.context_before = before.unwrap_or(context);
    pipeline.context_after = after.unwrap_or(context);
    pipeline.name = section.name.clone();
    pipeline.wait_for_paths = syntax == Syntax::Config;
    pipeline.inputs = section.inputs.iter().map(|item| input(item)).collect::<Result<_, _>>()?;
    pipeline.outputs = section.outputs.iter().map(|item| output(item, syntax)).collect::<Result<_, _>>()?;
    // Standard input ends by itself, and a stop is the only end that a listener has.
    let has_no_end = |input: &Input| matches!(input, Input::Listen(_));
    let is_live = pipeline.inputs.iter().any(has_no_end) || pipeline.inputs.iter().all(|input| *input == Input::Stdin);
    pipeline.follow = follow.unwrap_or(summary.is_none() || is_live);
    if summary.is_some() {
        if pipeline.context_before.max(pipeline.context_after) > 0 {
            return Err(Fault {
                place: section.place,
                message: "a summary would count the context records too".to_owned(),
            });
        }
        let stdout = pipeline.outputs.iter_mut().find(|output| output.target == Target::Stdout);
        let message = "a summary goes to stdout; add that to the outputs".to_owned();
        stdout.ok_or(Fault { place: section.place, message })?.summary = summary;
    }
    Ok(pipeline)
}

/// Gives the reason if the input has no use for the flag.
pub(super) fn input_takes(input: &Input, flag: &Flag) -> Result<(), &'static str> {
    match (input, flag.scope) {
        (Input::Listen(listener), Scope::Listener(setting, _)) if !listener.takes(setting) => Err(setting.refusal()),
        (_, Scope::Input(takes, refusal, _)) => {
            if takes(input) {
                Ok(())
            } else {
                Err(refusal)
            }
        }
        (Input::Listen(_), _) | (_, Scope::Reading(_)) => Ok(()),
        _ => Err(NOT_A_LISTENER),
    }
}

/// Gives the reason if the output has no use for the flag.
pub(super) fn output_takes(output: &Output, flag: &Flag) -> Result<(), &'static str> {
    match flag.scope {
        Scope::Output(setting, _) if !output.takes(setting) => Err(setting.refusal()),
        _ => Ok(()),
    }
}

pub(crate) fn input(item: &[Entry]) -> Result<Input, Fault> {
    let mut input = item[0].read(|source| values::source(source.path))?;
    for entry in &item[1..] {
        input_takes(&input, entry.flag).map_err(|reason| entry.fault(reason))?;
        match (&mut input, entry.flag.scope) {
            (Input::Listen(listener), Scope::Listener(_, apply)) => entry.read(|value| apply(listener, value))?,
            (input, Scope::Input(.., apply)) => entry.read(|value| apply(input, value))?,
            _ => {}
        }
    }
    Ok(input)
}

pub(crate) fn output(item: &[Entry], syntax: Syntax) -> Result<Output, Fault> {
    let mut output = Output::new(item[0].read(|to| values::target(to.text))?);
    let is_stdout = output.target == Target::Stdout;
    output.color = shows_color(&output.target);
    output.checkpoint = syntax == Syntax::Flags || !is_stdout;
    let known = |cells: u16, usual| if cells == 0 { usual } else { cells.into() };
    let size = rustix::termios::tcgetwinsize(io::stdout()).ok().filter(|_| is_stdout);
    output.terminal = size.map(|size| Terminal::new(known(size.ws_col, 80), known(size.ws_row, 24)));
    // The proxy may depend on an endpoint that is named after it.
    let mut entries: Vec<_> = item.iter().collect();
    entries.sort_by_key(|entry| entry.flag.long == "proxy");
    for entry in entries {
        if let Scope::Output(_, apply) | Scope::AnyOutput(apply) = entry.flag.scope {
            entry.read(|value| apply(&mut output, value))?;
        }
    }
    item.iter().try_for_each(|entry| output_takes(&output, entry.flag).map_err(|reason| entry.fault(reason)))?;
    Ok(output)
}
