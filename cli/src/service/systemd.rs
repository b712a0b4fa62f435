//! What systemd is told, if it started lograil as `Type=notify`.

use crate::environment::variable;
use crate::threads::spawn;
use lograil_engine::{Error, Handle};
use rustix::net::{SendFlags, SocketAddrUnix, sendto};
use rustix::time::{ClockId, clock_gettime};
use std::os::unix::net::UnixDatagram;
use std::time::Duration;

fn notify(state: &str) {
    let address = variable("NOTIFY_SOCKET").map(|socket| match socket.strip_prefix('@') {
        #[cfg(target_os = "linux")]
        Some(name) => SocketAddrUnix::new_abstract_name(name.as_bytes()),
        _ => SocketAddrUnix::new(&socket),
    });
    if let Some(Ok(address)) = address
        && let Ok(socket) = UnixDatagram::unbound()
    {
        // A manager that does not hear of it acts on its own timeouts.
        let _ = sendto(socket, state.as_bytes(), SendFlags::DONTWAIT, &address);
    }
}

pub(crate) fn ready() {
    notify("READY=1");
}

pub(crate) fn reloading() {
    let now = Duration::try_from(clock_gettime(ClockId::Monotonic)).unwrap_or_default();
    notify(&format!("RELOADING=1\nMONOTONIC_USEC={}", now.as_micros()));
}

pub(crate) fn stopping() {
    notify("STOPPING=1");
}

/// Says that the run is ready, and feeds the watchdog for as long as the engine answers.
pub(crate) fn start(engine: Handle) -> Result<(), Error> {
    ready();
    let is_ours = variable("WATCHDOG_PID").is_none_or(|pid| pid == std::process::id().to_string());
    let limit = variable("WATCHDOG_USEC").and_then(|limit| limit.parse().ok()).filter(|&limit| is_ours && limit > 0);
    let Some(interval) = limit.map(|limit| Duration::from_micros(limit) / 3) else { return Ok(()) };
    spawn("watchdog", move || {
        loop {
            if engine.summary(interval).is_some() {
                notify("WATCHDOG=1");
            }
            std::thread::sleep(interval);
        }
    })
}
