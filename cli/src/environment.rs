//! What the process finds around it: variables, and a terminal.

use lograil_engine::Target;
use std::io::{self, IsTerminal};

/// An empty variable counts as unset.
pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(|value| value.to_string_lossy().into_owned())
}

/// What `--color auto` comes to for this target.
pub(crate) fn shows_color(target: &Target) -> bool {
    let is_wanted = variable("NO_COLOR").is_none() && variable("TERM").as_deref() != Some("dumb");
    *target == Target::Stdout && io::stdout().is_terminal() && is_wanted
}
