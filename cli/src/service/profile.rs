//! A flame graph of a run that SIGTERM ends.

use pprof::{ProfilerGuard, ProfilerGuardBuilder};
use std::error::Error;
use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

const PATH: &str = "flamegraph.svg";
const SAMPLES_PER_SECOND: i32 = 999;

pub(crate) struct Profile {
    sampler: ProfilerGuard<'static>,
    is_wanted: Arc<AtomicBool>,
}

impl Profile {
    pub(crate) fn start() -> io::Result<Self> {
        let is_wanted = Arc::default();
        signal_hook::flag::register(signal_hook::consts::SIGTERM, Arc::clone(&is_wanted))?;
        // Unwinding from inside the unwinder would deadlock.
        let sampler =
            ProfilerGuardBuilder::default().frequency(SAMPLES_PER_SECOND).blocklist(&["libgcc", "vdso"]).build();
        Ok(Self { sampler: sampler.map_err(io::Error::other)?, is_wanted })
    }

    fn write(&self) -> Result<(), Box<dyn Error>> {
        let file = File::options().write(true).create(true).truncate(true).mode(0o640).open(PATH)?;
        Ok(self.sampler.report().build()?.flamegraph(file)?)
    }
}

impl Drop for Profile {
    fn drop(&mut self) {
        if self.is_wanted.load(Relaxed) {
            let outcome =
                self.write().map_or_else(|error| format!("cannot write {PATH}: {error}"), |()| format!("wrote {PATH}"));
            crate::messages::say(&outcome);
        }
    }
}
