//! A run from its start to its end, with its signals, reloads and diagnostics.

use crate::command_line::CommandLine;
use crate::describe::Run;
use crate::progress::Progress;
use crate::throttle::Throttle;
use crate::{Failure, admin, messages, systemd};
use lograil_engine::{Engine, Error, Handle, Report, Target};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::sync::mpsc::{self, SyncSender};
use std::time::Instant;

fn system(action: &'static str) -> impl FnOnce(std::io::Error) -> Error {
    move |error| Error::System { action, error }
}

/// The thread ends with the process.
pub(crate) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<(), Error> {
    std::thread::Builder::new().name(name.to_owned()).spawn(work).map(drop).map_err(system("start a thread"))
}

pub(crate) fn run(command: CommandLine, run: Run) -> Result<Report, Error> {
    // More open files mean fewer that can vanish unread. The engine works within whatever limit it finds.
    let descriptors = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: descriptors.maximum, ..descriptors });

    // With nothing to reopen or reload, a hang-up must end the run, as it does any program in a terminal.
    let mut outputs = run.pipelines.iter().flat_map(|pipeline| &pipeline.outputs);
    let reloads = command.wishes.config.is_some();
    let takes_hangup = reloads || outputs.any(|output| matches!(output.target, Target::File(_)));
    let signals = Signals::new([SIGINT, SIGTERM].into_iter().chain(takes_hangup.then_some(SIGHUP)))
        .map_err(system("handle signals"))?;
    let admin_port = run.admin.map(TcpListener::bind).transpose().map_err(system("listen on the admin address"))?;
    #[cfg(feature = "cpu-profiling")]
    let _profile = crate::profile::Profile::start().map_err(system("start profiling"))?;
    let started = Instant::now();
    let engine = Engine::start(&run.pipelines, &run.settings)?;

    let vitals = Arc::new(admin::Vitals::new(engine.handle(), started));
    // Hang-ups during a reload make one more.
    let (hangups, hangup_queue) = mpsc::sync_channel(1);
    let handle = engine.handle();
    spawn("signals", move || obey(signals, &handle, &hangups))?;
    if reloads {
        let vitals = vitals.clone();
        spawn("reload", move || hangup_queue.iter().for_each(|()| reload(&command, run.admin, &vitals)))?;
    }
    admin_port.map_or(Ok(()), |port| admin::start(port, vitals))?;
    systemd::start(engine.handle())?;

    let progress = Progress::start(engine.handle(), run.pipelines.iter().any(|pipeline| pipeline.follow));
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

fn reload(command: &CommandLine, admin: Option<SocketAddr>, vitals: &admin::Vitals) {
    systemd::reloading();
    let outcome = crate::document(command).and_then(|document| {
        let run = crate::describe(&document)?;
        if run.admin != admin {
            let fault = document.blame("admin", "it takes a restart to change", None, None);
            return Err(Failure(crate::USAGE, document.explain(fault)));
        }
        vitals.engine.reload(&run.pipelines, &run.settings).map_err(|error| Failure::of(error, &document))
    });
    let error = outcome.err().map(|Failure(_, message)| message);
    vitals.note_reload(error.clone());
    messages::say(&error.map_or("reloaded the config".to_owned(), |error| format!("keeping the old config: {error}")));
    systemd::ready();
}
