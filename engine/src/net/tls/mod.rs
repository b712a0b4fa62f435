//! TLS, for outputs and listeners.

std::cfg_select! {
    feature = "tls" => {
        mod client;
        mod pem;
        mod server;
        mod session;
        mod verify;

        pub(crate) use {client::Client, server::Server, session::Session};
    }
    _ => {
        mod absent;

        pub(crate) use absent::{Client, Server, Session};
    }
}

/// Certificates or a key.
#[derive(Clone, Copy)]
pub(crate) enum Pem<'a> {
    File(&'a std::path::Path),
    Given(&'a [u8]),
}

impl std::fmt::Display for Pem<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(formatter),
            Self::Given(_) => formatter.write_str("the text"),
        }
    }
}

/// Whom a client trusts, and who it says that it is. With no roots it trusts the system's.
#[derive(Clone, Copy, Default)]
pub(crate) struct Credentials<'a> {
    pub(crate) roots: Option<Pem<'a>>,
    pub(crate) chain: Option<Pem<'a>>,
    pub(crate) key: Option<Pem<'a>>,
}

impl<'a> From<&'a crate::config::Output> for Credentials<'a> {
    fn from(output: &'a crate::config::Output) -> Self {
        let [roots, chain, key] =
            [&output.ca_file, &output.client_cert, &output.client_key].map(|path| path.as_deref().map(Pem::File));
        Self { roots, chain, key }
    }
}
