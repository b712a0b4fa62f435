//! A server's address and credentials, checked. No message may quote the credentials.

use crate::base::error::Error;
use crate::config::{Output, OutputSetting, Target};
use crate::net::tls;
use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use std::time::Duration;
use ureq_proto::http::{HeaderMap, HeaderName, HeaderValue, Uri, header};

pub(crate) const USER_AGENT: &str = concat!("lograil/", env!("CARGO_PKG_VERSION"));
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(86_400);
const MAX_REASON_CHARACTERS: usize = 500;
/// Masking shorter words would garble every message.
const SHORTEST_SECRET: usize = 4;

/// The plain scheme, and the one with TLS.
pub(crate) type Schemes = [&'static str; 2];
pub(crate) const HTTP: Schemes = ["http", "https"];

pub(crate) struct Remote {
    pub(crate) scheme: &'static str,
    /// The host and port as they were written.
    pub(crate) authority: String,
    pub(crate) host: String,
    pub(crate) port: Option<u16>,
    /// It is empty if the URL has no path.
    pub(crate) path: String,
    pub(crate) query: Option<String>,
    pub(crate) headers: HeaderMap,
    pub(crate) timeout: Duration,
    pub(crate) tls: Option<tls::Client>,
    /// The HTTP proxy to go through.
    pub(crate) proxy: Option<Box<Self>>,
    /// What a server might quote back. The longest come first.
    secrets: Vec<String>,
}

impl Remote {
    /// The settings that [`Self::new`] has a use for at this address, apart from headers.
    pub(crate) fn settings(address: &str) -> Vec<OutputSetting> {
        let scheme = address.split_once("://").map(|(scheme, _)| scheme.to_lowercase());
        let mut settings = vec![OutputSetting::Compression, OutputSetting::Timeout];
        if matches!(scheme.as_deref(), Some("https" | "tls")) {
            settings.extend([OutputSetting::CaFile, OutputSetting::ClientCert, OutputSetting::ClientKey]);
        }
        settings
    }

    pub(crate) fn new(url: &str, schemes: Schemes, output: &Output) -> Result<Self, Error> {
        Self::with_credentials(url, schemes, output, output.into())
    }

    /// The same, with other certificates than those of `output`.
    pub(crate) fn with_credentials(
        url: &str,
        schemes: Schemes,
        output: &Output,
        credentials: tls::Credentials<'_>,
    ) -> Result<Self, Error> {
        let [plain, secure] = schemes;
        let malformed = || {
            Error::invalid("target", format!("the target must look like {plain}://HOST:PORT or {secure}://HOST:PORT"))
        };
        let uri: Uri = url.parse().map_err(|_| malformed())?;
        let scheme = schemes.into_iter().find(|scheme| uri.scheme_str() == Some(scheme)).ok_or_else(malformed)?;
        let authority = uri.authority().filter(|authority| !authority.host().is_empty()).ok_or_else(malformed)?;
        if authority.port_u16().is_none() && !authority.as_str().ends_with(authority.host()) {
            return Err(Error::invalid("target", "the port must be a number up to 65535"));
        }
        let timeout = output.timeout.unwrap_or(DEFAULT_TIMEOUT);
        if timeout.is_zero() || timeout > LONGEST_TIMEOUT {
            return Err(Error::invalid("timeout", "must be more than 0, and at most a day"));
        }
        let (login, address) = authority.as_str().rsplit_once('@').unzip();
        let login = login.map(|login| percent_decode_str(login).decode_utf8_lossy().into_owned());
        let mut pairs = output.headers.clone();
        if let Some(login) = &login {
            let basic = BASE64_STANDARD.encode(format!("{login}{}", if login.contains(':') { "" } else { ":" }));
            pairs.push((header::AUTHORIZATION.to_string(), format!("Basic {basic}")));
        }
        let basic = pairs.iter().find_map(|(_, value)| BASE64_STANDARD.decode(value.strip_prefix("Basic ")?).ok());
        let basic = basic.map(|login| String::from_utf8_lossy(&login).into_owned());
        let password = basic.as_deref().and_then(|login| login.trim_end_matches(':').splitn(2, ':').last());
        let in_query = uri
            .query()
            .into_iter()
            .flat_map(|query| query.split('&'))
            .map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value));
        let in_headers =
            pairs.iter().flat_map(|(_, value)| value.split_whitespace()).map(|word| word.trim_end_matches('='));
        let mut secrets: Vec<String> = in_query
            .chain(in_headers)
            .chain(password)
            .filter(|secret| secret.len() >= SHORTEST_SECRET)
            .map(str::to_owned)
            .collect();
        let proxy = output.proxy.as_deref().map(Self::of_proxy).transpose()?;
        secrets.extend(proxy.iter().flat_map(|proxy| proxy.secrets.clone()));
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        Ok(Self {
            scheme,
            authority: address.unwrap_or(authority.as_str()).to_owned(),
            host: authority.host().trim_matches(['[', ']']).to_owned(),
            port: authority.port_u16(),
            path: Some(uri.path()).filter(|path| *path != "/").unwrap_or_default().to_owned(),
            query: uri.query().map(str::to_owned),
            headers: header_map(&pairs)?,
            tls: (scheme == secure).then(|| tls::Client::new(credentials)).transpose()?,
            proxy,
            timeout,
            secrets,
        })
    }

    fn of_proxy(url: &str) -> Result<Box<Self>, Error> {
        let url = if url.contains("://") { url.to_owned() } else { format!("http://{url}") };
        let proxy =
            url.starts_with("http://").then(|| Self::new(&url, HTTP, &Output::new(Target::Null)).ok()).flatten();
        let proxy = proxy.filter(|proxy| proxy.path.is_empty() && proxy.query.is_none());
        proxy.map(Box::new).ok_or_else(|| Error::invalid("proxy", "it must look like http://[USER:PASSWORD@]HOST:PORT"))
    }

    /// The header that logs in to it, if it is a proxy that has a login.
    pub(super) fn proxy_login(&self) -> Option<(HeaderName, HeaderValue)> {
        self.headers.get(header::AUTHORIZATION).map(|login| (header::PROXY_AUTHORIZATION, login.clone()))
    }

    /// The header for its proxy, in each request that the proxy forwards. With TLS, the proxy gets its login when it is
    /// asked for a tunnel, and the server must not.
    pub(crate) fn forwarding_login(&self) -> Option<(HeaderName, HeaderValue)> {
        self.proxy.as_ref().filter(|_| self.tls.is_none())?.proxy_login()
    }

    pub(crate) fn with_default_path(mut self, path: &str) -> Self {
        if self.path.is_empty() {
            self.path = path.to_owned();
        }
        self
    }

    pub(crate) fn web_port(&self) -> u16 {
        self.port.unwrap_or(if self.tls.is_some() { 443 } else { 80 })
    }

    /// The URL without credentials and query, so it can be shown and stored.
    pub(crate) fn name(&self) -> String {
        format!("{}://{}{}", self.scheme, self.authority, self.path)
    }

    /// Makes a server's words fit for a message.
    pub(crate) fn quote(&self, text: impl AsRef<[u8]>) -> String {
        let text = String::from_utf8_lossy(text.as_ref()).into_owned();
        let masked = self.secrets.iter().fold(text, |text, secret| text.replace(secret, "***"));
        masked.trim().chars().take(MAX_REASON_CHARACTERS).collect()
    }
}

fn header_map(pairs: &[(String, String)]) -> Result<HeaderMap, Error> {
    const OWN: [HeaderName; 5] = [
        header::CONTENT_LENGTH,
        header::CONTENT_TYPE,
        header::CONTENT_ENCODING,
        header::TRANSFER_ENCODING,
        header::CONNECTION,
    ];
    let refuse = |reason: String| Error::invalid("headers", reason);
    let mut headers = HeaderMap::new();
    for (name, value) in pairs {
        let name = HeaderName::try_from(name).map_err(|_| refuse("a header's name is not valid in HTTP".to_owned()))?;
        if OWN.contains(&name) {
            return Err(refuse(format!("lograil sets {name} itself")));
        }
        let mut value = HeaderValue::try_from(value)
            .map_err(|_| refuse(format!("the value of {name} holds a control character")))?;
        value.set_sensitive(true);
        if headers.append(&name, value) && name == header::AUTHORIZATION {
            return Err(refuse("an output has two sets of credentials".to_owned()));
        }
    }
    Ok(headers)
}
