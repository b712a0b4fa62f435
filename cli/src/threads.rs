//! The command's own threads, beside those of the engine.

use lograil_engine::Error;

/// Starts a thread that ends with the process.
pub(crate) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<(), Error> {
    let started = std::thread::Builder::new().name(name.to_owned()).spawn(work);
    started.map(drop).map_err(|error| Error::System { action: "start a thread", error })
}
