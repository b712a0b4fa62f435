//! Finding the keys that sign requests, and renewing those that expire.

use super::client::{Client, Reply, element, successful};
use super::profile::{Profile, variable};
use crate::base::error::Error;
use crate::base::sync::lock;
use crate::config::{CredentialService, Output, Target};
use crate::net::client::remote::{HTTP, Remote};
use jiff::{SignedDuration, Timestamp};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use rusty_s3::Credentials;
use serde::Deserialize;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, io};
use ureq_proto::http::Method;

/// Credentials are renewed when they have less than this left.
const MARGIN: SignedDuration = SignedDuration::from_mins(5);
const SERVICE_TIMEOUT: Duration = Duration::from_secs(5);
/// Where ECS and EKS have their credential services.
const ECS_HOST: &str = "169.254.170.2";
const EKS_HOSTS: [&str; 2] = ["169.254.170.23", "fd00:ec2::23"];

pub(super) enum CredentialSource {
    /// Variables or the profile. They hold keys, or else name a token that this STS takes.
    Standard {
        sts: Arc<Remote>,
    },
    Instance(Arc<Remote>),
    Container(Arc<Remote>),
}

/// What the variables and the profile say.
enum Standard {
    Keys(Credentials),
    WebIdentity { token_file: String, role: String, session: String },
}

struct Grant {
    keys: Credentials,
    /// Keys from variables and files have none, and are read for each request.
    expiry: Option<Timestamp>,
}

impl CredentialSource {
    pub(super) fn new(output: &Output, region: &str) -> Result<Self, Error> {
        let invalid = |reason: &str| Error::invalid("s3_credentials", reason);
        // A service of the machine is never reached through a proxy, and gets no header of the user's.
        let local = |url: String| {
            let direct = Output { timeout: Some(SERVICE_TIMEOUT), ..Output::new(Target::Null) };
            Remote::new(&url, HTTP, &direct)
                .map(Arc::new)
                .map_err(|_| invalid("the service's variable holds no HTTP URL"))
        };
        match output.s3_credentials {
            None => {
                let named = variable("AWS_ENDPOINT_URL_STS").or_else(|| variable("AWS_ENDPOINT_URL"));
                let url = named.unwrap_or_else(|| super::amazon_endpoint("sts", region));
                Ok(Self::Standard { sts: Arc::new(Remote::new(&url, HTTP, output)?) })
            }
            Some(CredentialService::Instance) => {
                let url = variable("AWS_EC2_METADATA_SERVICE_ENDPOINT")
                    .unwrap_or_else(|| "http://169.254.169.254".to_owned());
                local(url).map(Self::Instance)
            }
            Some(CredentialService::Container) => {
                let of_ecs =
                    variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI").map(|path| format!("http://{ECS_HOST}{path}"));
                let url = of_ecs.or_else(|| variable("AWS_CONTAINER_CREDENTIALS_FULL_URI"));
                let remote =
                    local(url.ok_or_else(|| {
                        invalid("neither AWS_CONTAINER_CREDENTIALS_RELATIVE_URI nor _FULL_URI is set")
                    })?)?;
                let host = remote.host.as_str();
                let is_loopback =
                    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
                if remote.tls.is_none() && !is_loopback && host != ECS_HOST && !EKS_HOSTS.contains(&host) {
                    return Err(invalid("a container's credential service on another host needs https://"));
                }
                Ok(Self::Container(remote))
            }
        }
    }

    /// Fails if no request could ever be signed. It asks no server.
    pub(super) fn check(&self) -> io::Result<()> {
        if let Self::Standard { .. } = self { standard().map(drop) } else { Ok(()) }
    }

    fn fetch(&self) -> io::Result<Grant> {
        let from =
            |service: &'static str| move |error| io::Error::other(format!("{service} gave no credentials: {error}"));
        match self {
            Self::Standard { sts } => match standard()? {
                Standard::Keys(keys) => Ok(Grant { keys, expiry: None }),
                Standard::WebIdentity { token_file, role, session } => {
                    assume_role(sts, &read_token(&token_file)?, &role, &session).map_err(from("STS"))
                }
            },
            Self::Instance(remote) => of_instance(remote).map_err(from("the instance's service")),
            Self::Container(remote) => of_container(remote).map_err(from("the container's service")),
        }
    }
}

fn standard() -> io::Result<Standard> {
    if let Some(found) = find(|key| variable(&format!("AWS_{}", key.trim_start_matches("aws_").to_uppercase()))) {
        return Ok(found);
    }
    let profile = Profile::read()?;
    if profile.get("role_arn").is_some() && profile.get("web_identity_token_file").is_none() {
        return Err(io::Error::other(format!(
            "the profile {} assumes a role, which needs a web identity token",
            profile.name
        )));
    }
    find(|key| profile.get(key)).ok_or_else(|| {
        io::Error::other(format!(
            "neither the AWS_ variables nor the profile {} have keys or a web identity token; to use this machine's role, \
             ask for its instance or container credentials",
            profile.name
        ))
    })
}

/// `setting` takes the keys that a profile has.
fn find(setting: impl Fn(&str) -> Option<String>) -> Option<Standard> {
    if let Some((key, secret)) = setting("aws_access_key_id").zip(setting("aws_secret_access_key")) {
        return Some(Standard::Keys(match setting("aws_session_token") {
            Some(token) => Credentials::new_with_token(key, secret, token),
            None => Credentials::new(key, secret),
        }));
    }
    let session = setting("role_session_name").unwrap_or_else(|| "lograil".to_owned());
    Some(Standard::WebIdentity { token_file: setting("web_identity_token_file")?, role: setting("role_arn")?, session })
}

/// The kubelet replaces these files, so they are read each time.
fn read_token(path: &str) -> io::Result<String> {
    let token = fs::read_to_string(path).map_err(|error| io::Error::other(format!("cannot read {path}: {error}")))?;
    Ok(token.trim().to_owned())
}

fn assume_role(sts: &Arc<Remote>, token: &str, role: &str, session: &str) -> io::Result<Grant> {
    let [token, role, session] = [token, role, session].map(|value| utf8_percent_encode(value, NON_ALPHANUMERIC));
    let form = format!(
        "Action=AssumeRoleWithWebIdentity&Version=2011-06-15&RoleArn={role}&RoleSessionName={session}&WebIdentityToken={token}"
    );
    let (url, headers) =
        (format!("{}/", sts.name().trim_end_matches('/')), [("content-type", "application/x-www-form-urlencoded")]);
    let reply = successful(Client::new(sts.clone()).call(Method::POST, &url, &headers, form.as_bytes())?)?;
    let value = |name| element(&reply, name).ok_or_else(unreadable);
    grant(value("AccessKeyId")?, value("SecretAccessKey")?, value("SessionToken")?, value("Expiration")?)
}

fn of_instance(remote: &Arc<Remote>) -> io::Result<Grant> {
    let (client, root) = (Client::new(remote.clone()), remote.name());
    let text = |reply: io::Result<Reply>| String::from_utf8(successful(reply?)?.into_body()).map_err(|_| unreadable());
    let lifetime = [("x-aws-ec2-metadata-token-ttl-seconds", "60")];
    let token = text(client.call(Method::PUT, &format!("{root}/latest/api/token"), &lifetime, b""))?;
    let (roles, headers) =
        (format!("{root}/latest/meta-data/iam/security-credentials/"), [("x-aws-ec2-metadata-token", token.trim())]);
    let names = text(client.call(Method::GET, &roles, &headers, b""))?;
    of_json(client.call(
        Method::GET,
        &format!("{roles}{}", names.lines().next().ok_or_else(unreadable)?),
        &headers,
        b"",
    )?)
}

fn of_container(remote: &Arc<Remote>) -> io::Result<Grant> {
    let of_file = variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE").map(|path| read_token(&path)).transpose()?;
    let token = of_file.or_else(|| variable("AWS_CONTAINER_AUTHORIZATION_TOKEN"));
    let headers: Vec<_> = token.iter().map(|token| ("authorization", token.as_str())).collect();
    let url = remote.query.iter().fold(remote.name(), |url, query| format!("{url}?{query}"));
    of_json(Client::new(remote.clone()).call(Method::GET, &url, &headers, b"")?)
}

fn of_json(reply: Reply) -> io::Result<Grant> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Served {
        access_key_id: String,
        secret_access_key: String,
        token: String,
        expiration: String,
    }
    let served: Served = serde_json::from_slice(successful(reply)?.body()).map_err(|_| unreadable())?;
    grant(&served.access_key_id, &served.secret_access_key, &served.token, &served.expiration)
}

fn grant(key: &str, secret: &str, token: &str, expiry: &str) -> io::Result<Grant> {
    Ok(Grant {
        keys: Credentials::new_with_token(key, secret, token),
        expiry: Some(expiry.parse().map_err(|_| unreadable())?),
    })
}

/// A parser's own error could quote a secret.
fn unreadable() -> io::Error {
    io::Error::other("its reply can't be read")
}

#[derive(Default)]
pub(super) struct CredentialCache(Mutex<Option<Grant>>);

impl CredentialCache {
    pub(super) fn current(&self, source: &CredentialSource) -> io::Result<Credentials> {
        let mut kept = lock(&self.0);
        let lasting = |kept: &Option<Grant>, margin| {
            let grant =
                kept.as_ref().filter(|grant| grant.expiry.is_some_and(|expiry| Timestamp::now() + margin < expiry));
            grant.map(|grant| grant.keys.clone())
        };
        if let Some(keys) = lasting(&kept, MARGIN) {
            return Ok(keys);
        }
        match source.fetch() {
            Ok(grant) => Ok(kept.insert(grant).keys.clone()),
            Err(error) => lasting(&kept, SignedDuration::ZERO).ok_or(error),
        }
    }

    /// The store has refused them, so they may have been revoked.
    pub(super) fn forget(&self) {
        *lock(&self.0) = None;
    }
}
