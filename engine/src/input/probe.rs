//! Finding out what kind of file each input names, without waiting for a mount that hangs.

use crate::base::error::Error;
use crate::config::Input;
use std::fs::FileType;
use std::path::PathBuf;
use std::time::Duration;

const PATIENCE: Duration = Duration::from_secs(2);

/// Gives an entry for each input, which is empty unless that is the path of something. Once the file system fails to
/// answer, the paths that are left count as those of nothing yet. The pipeline's tracker will wait for them, and say so.
pub(crate) fn kinds(inputs: &[Input]) -> Result<Vec<Option<FileType>>, Error> {
    let path_of = |input: &Input| if let Input::Path(path) = input { Some(path.clone()) } else { None };
    let paths: Vec<Option<PathBuf>> = inputs.iter().map(path_of).collect();
    let (found, answers) = crossbeam_channel::bounded(paths.len());
    let probe = move || {
        paths.into_iter().try_for_each(|path| found.send(path.and_then(|path| Some(path.metadata().ok()?.file_type()))))
    };
    std::thread::Builder::new().name("probe".to_owned()).spawn(probe).map_err(Error::system("start a thread"))?;
    let answered = std::iter::from_fn(|| answers.recv_timeout(PATIENCE).ok());
    Ok(answered.chain(std::iter::repeat(None)).take(inputs.len()).collect())
}
