//! Where the API server is and how to log in to it: from a kubeconfig, or from the service account of a pod.

use crate::base::error::Error;
use crate::config::{Output, Target};
use crate::net::client::remote::{HTTP, Remote};
use crate::net::tls::{Credentials, Pem};
use base64::prelude::{BASE64_STANDARD, Engine};
use saphyr::{LoadableYamlNode, Yaml};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs, io};

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Access {
    pub(super) remote: Remote,
    token: Option<Token>,
}

enum Token {
    Given(String),
    /// The kubelet replaces the file before the token expires, so it is read for each request.
    File(PathBuf),
}

/// A certificate or a key of a kubeconfig.
enum Stored {
    File(PathBuf),
    Data(Vec<u8>),
}

impl Access {
    pub(super) fn new(kubeconfig: Option<&Path>) -> Result<Self, Error> {
        let access = match kubeconfig {
            Some(path) => Self::of_kubeconfig(path).map_err(|reason| format!("{}: {reason}", path.display())),
            None => Self::in_cluster(),
        };
        access.map_err(|reason| Error::invalid("kubernetes", reason))
    }

    fn in_cluster() -> Result<Self, String> {
        let variable =
            |name| env::var(name).map_err(|_| format!("{name} is not set, so this is not a pod; name a kubeconfig"));
        let (host, port) = (variable("KUBERNETES_SERVICE_HOST")?, variable("KUBERNETES_SERVICE_PORT")?);
        let server =
            if host.contains(':') { format!("https://[{host}]:{port}") } else { format!("https://{host}:{port}") };
        let roots = Path::new(SERVICE_ACCOUNT).join("ca.crt");
        let remote = remote(&server, Credentials { roots: Some(Pem::File(&roots)), ..Credentials::default() })?;
        Ok(Self { remote, token: Some(Token::File(Path::new(SERVICE_ACCOUNT).join("token"))) })
    }

    /// No error quotes the file, which holds secrets.
    fn of_kubeconfig(path: &Path) -> Result<Self, String> {
        let text = fs::read_to_string(path).map_err(|error| error.to_string())?;
        let documents = Yaml::load_from_str(text.trim_start_matches('\u{FEFF}'));
        let documents = documents.map_err(|error| format!("line {} is not YAML", error.marker().line()))?;
        let config = documents.first().ok_or("it is empty")?;
        let context = named(config, "context", string(config, "current-context")).ok_or("it has no current context")?;
        let cluster = named(config, "cluster", string(context, "cluster")).ok_or("its context has no cluster")?;
        let user = named(config, "user", string(context, "user")).unwrap_or(&Yaml::BadValue);
        if let Some(way) = ["exec", "auth-provider", "password"]
            .into_iter()
            .find(|key| user.as_mapping_get(key).is_some_and(|value| !value.is_null()))
        {
            return Err(format!(
                "its user logs in with {way}; lograil takes a token, a tokenFile or a client certificate"
            ));
        }
        if cluster.as_mapping_get("insecure-skip-tls-verify").and_then(Yaml::as_bool) == Some(true) {
            return Err("lograil always verifies a server; give the cluster a certificate-authority".to_owned());
        }
        let beside =
            |file: &str| std::path::absolute(path.with_file_name("").join(file)).unwrap_or_else(|_| file.into());
        let stored = |node, key: &str| match string(node, &format!("{key}-data")) {
            Some(data) => BASE64_STANDARD
                .decode(data.trim())
                .map(|data| Some(Stored::Data(data)))
                .map_err(|_| format!("{key}-data is not base64")),
            None => Ok(string(node, key).map(|file| Stored::File(beside(file)))),
        };
        let stored = [
            stored(cluster, "certificate-authority")?,
            stored(user, "client-certificate")?,
            stored(user, "client-key")?,
        ];
        let [roots, chain, key] = stored.each_ref().map(|stored| match stored.as_ref()? {
            Stored::File(path) => Some(Pem::File(path)),
            Stored::Data(text) => Some(Pem::Given(text)),
        });
        let in_file = string(user, "tokenFile").map(|file| Token::File(beside(file)));
        Ok(Self {
            remote: remote(
                string(cluster, "server").ok_or("its cluster has no server")?,
                Credentials { roots, chain, key },
            )?,
            token: in_file.or_else(|| string(user, "token").map(|token| Token::Given(token.to_owned()))),
        })
    }

    pub(super) fn token(&self) -> io::Result<Option<String>> {
        match &self.token {
            None => Ok(None),
            Some(Token::Given(token)) => Ok(Some(token.clone())),
            Some(Token::File(path)) => match fs::read_to_string(path) {
                Ok(token) => Ok(Some(token.trim().to_owned())),
                Err(error) => Err(io::Error::other(format!("cannot read {}: {error}", path.display()))),
            },
        }
    }
}

fn remote(server: &str, credentials: Credentials<'_>) -> Result<Remote, String> {
    let settings = Output { timeout: Some(TIMEOUT), ..Output::new(Target::Null) };
    Remote::with_credentials(server, HTTP, &settings, credentials).map_err(|error| match error {
        Error::Invalid { reason, .. } => reason,
        error => error.to_string(),
    })
}

fn string<'a>(node: &'a Yaml<'_>, key: &str) -> Option<&'a str> {
    node.as_mapping_get(key)?.as_str().filter(|text| !text.is_empty())
}

/// The entry with this name among the `contexts`, `clusters` or `users`. With no name, it is the only one.
fn named<'a, 'y>(config: &'a Yaml<'y>, kind: &str, name: Option<&str>) -> Option<&'a Yaml<'y>> {
    let entries = config.as_mapping_get(&format!("{kind}s"))?.as_sequence()?;
    let is_it = |entry: &&Yaml<'_>| name.map_or(entries.len() == 1, |name| string(entry, "name") == Some(name));
    entries.iter().find(is_it)?.as_mapping_get(kind)
}
