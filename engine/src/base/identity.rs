//! The names that tell one sender of logs from another.

/// A longer name is cut. It is the limit of RFC 5424, and of DNS.
const LONGEST_NAME: usize = 255;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Name {
    Host,
    /// The IP address that a record came from.
    Peer,
    Namespace,
    Pod,
    Container,
    Service,
}

impl Name {
    pub(crate) const ALL: [Self; 6] =
        [Self::Host, Self::Peer, Self::Namespace, Self::Pod, Self::Container, Self::Service];

    /// Its key in `_log`. Spools store it too.
    pub(crate) fn key(self) -> &'static str {
        ["host", "peer", "namespace", "pod", "container", "service"][self as usize]
    }

    /// OpenTelemetry's name for it.
    pub(crate) fn attribute(self) -> &'static str {
        match self {
            Self::Host => "host.name",
            Self::Peer => "network.peer.address",
            Self::Namespace => "k8s.namespace.name",
            Self::Pod => "k8s.pod.name",
            Self::Container => "k8s.container.name",
            Self::Service => "service.name",
        }
    }

    pub(crate) fn of_key(key: &[u8]) -> Option<Self> {
        Self::ALL.into_iter().find(|name| name.key().as_bytes() == key)
    }
}

/// Who a sender says that it is, in the envelope of its records: a syslog header, an OTLP resource, and the like.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Identity([String; Name::ALL.len()]);

impl Identity {
    pub(crate) fn set(&mut self, name: Name, value: &[u8]) {
        let place = &mut self.0[name as usize];
        place.clear();
        place.push_str(&String::from_utf8_lossy(lograil_kernel::lines::cut(value, LONGEST_NAME)));
    }

    /// The names that it has.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (Name, &str)> {
        Name::ALL.into_iter().zip(&self.0).filter(|(_, value)| !value.is_empty()).map(|(name, value)| (name, &**value))
    }
}
