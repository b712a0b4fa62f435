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
