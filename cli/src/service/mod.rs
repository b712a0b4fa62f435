//! A run from its start to its end, with its signals, reloads and diagnostics.

#[cfg(feature = "cpu-profiling")]
mod profile;
mod progress;
mod systemd;
mod throttle;

use crate::exit::Failure;
use crate::settings::command_line::CommandLine;
use crate::settings::describe;
use crate::settings::document::Document;
use crate::settings::drafts::Run;
use crate::threads::spawn;
use crate::{admin, messages};
use lograil_engine::{Engine, Error, Handle, OutputReport, Report, Target};
use progress::ProgressDisplay;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::sync::mpsc::{self, SyncSender};
use std::time::Instant;
use throttle::Throttle;

fn system(action: &'static str) -> impl FnOnce(std::io::Error) -> Error {
    move |error| Error::System { action, error }
}

/// Sends the rejected records again, and says how many arrived.
pub(crate) fn replay(run: &Run) -> Result<Report, Error> {
    let started = Instant::now();
    let throttle = Throttle::new(messages::say);
    let report = Engine::replay_rejected(&run.pipelines, &run.settings, |notice| throttle.tell(&notice));
    throttle.flush();
    report.inspect(|report| {
        let sum = |count: fn(&OutputReport) -> u64| report.outputs.iter().map(count).sum::<u64>();
        messages::say(&format!("delivered {} of {} rejected records", sum(|o| o.delivered), sum(|o| o.read)));
        if run.stats {
            messages::stats(report, started.elapsed());
        }
    })
}

pub(crate) fn run(command: CommandLine, run: Run) -> Result<Report, Error> {
    // More open files mean fewer that can vanish unread. The engine works within whatever limit it finds.
    let descriptors = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: descriptors.maximum, ..descriptors });

    // With nothing to reopen or reload, a hang-up must end the run, as it does any program in a terminal.
    let mut outputs = run.pipelines.iter().flat_map(|pipeline| &pipeline.outputs);
    let reloads = command.actions.config.is_some();
    let takes_hangup = reloads || outputs.any(|output| matches!(output.target, Target::File(_)));
    let signals = Signals::new([SIGINT, SIGTERM].into_iter().chain(takes_hangup.then_some(SIGHUP)))
        .map_err(system("handle signals"))?;
    let admin_port = run.admin.map(TcpListener::bind).transpose().map_err(system("listen on the admin address"))?;
    #[cfg(feature = "cpu-profiling")]
    let _profile = profile::Profile::start().map_err(system("start profiling"))?;
    let started = Instant::now();
    let engine = Engine::start(&run.pipelines, &run.settings)?;

    let state = Arc::new(admin::ServiceState::new(engine.handle(), started));
    // Hang-ups during a reload make one more.
    let (hangups, hangup_queue) = mpsc::sync_channel(1);
    let handle = engine.handle();
    spawn("signals", move || obey(signals, &handle, &hangups))?;
    if reloads {
        let state = state.clone();
        spawn("reload", move || hangup_queue.iter().for_each(|()| reload(&command, run.admin, &state)))?;
    }
    admin_port.map_or(Ok(()), |port| admin::start(port, state))?;
    systemd::start(engine.handle())?;

    let progress = ProgressDisplay::start(engine.handle(), &run.pipelines);
    let throttle = Throttle::new(progress.speaker());
    let report = engine.wait(|notice| throttle.tell(&notice));
    throttle.flush();
    drop(progress);
    report.inspect(|report| {
        if run.stats {
            messages::stats(report, started.elapsed());
        }
    })
}

fn obey(mut signals: Signals, handle: &Handle, hangups: &SyncSender<()>) {
    let mut is_stopping = false;
    for signal in &mut signals {
        match signal {
            SIGHUP => {
                handle.reopen_files();
                let _ = hangups.try_send(());
            }
            _ if std::mem::replace(&mut is_stopping, true) => signal_hook::low_level::exit(128 + signal),
            _ => {
                messages::hurry();
                systemd::stopping();
                handle.stop();
            }
        }
    }
}

fn reload(command: &CommandLine, admin: Option<SocketAddr>, state: &admin::ServiceState) {
    systemd::reloading();
    let mut document = Document::default();
    let described = command.load(&mut document).and_then(|()| describe::run(&document));
    let reloaded = described.map_err(|fault| Failure::usage(fault, &document)).and_then(|run| {
        if run.admin != admin {
            return Err(Failure::usage(document.blame("admin", "it takes a restart to change", None, None), &document));
        }
        state.engine.reload(&run.pipelines, &run.settings).map_err(|error| Failure::of(error, &document))
    });
    let error = reloaded.err().map(|failure| failure.message);
    state.note_reload(error.clone());
    messages::say(&error.map_or("reloaded the config".to_owned(), |error| format!("keeping the old config: {error}")));
    systemd::ready();
}
