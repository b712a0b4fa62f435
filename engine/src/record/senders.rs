//! Giving each syslog message of a spool the origin that its header names.
//!
//! That can't be done when a line arrives, since the lines that continue a message have no header. It follows
//! redaction, so that what was removed from a header does not come back as its origin.

use super::chunk::Chunk;
use super::origin::{MAX_KNOWN_SENDERS, Origin};
use super::redaction::Redactor;
use crate::base::identity::{Identity, Name};
use hashbrown::HashMap;
use lograil_kernel::parse::{Certainty, syslog};
use lograil_kernel::tape::{self, Field};
use std::sync::Arc;

#[derive(Default)]
pub(crate) struct SenderNames {
    /// Each is under the address of the origin that it was made from, and the names. It keeps that address in use.
    known: HashMap<Vec<u8>, (Arc<Origin>, Arc<Origin>)>,
    key: Vec<u8>,
    tape: Vec<Field>,
}

impl SenderNames {
    /// `chunk` is of `spool`, and its records are listed.
    pub(crate) fn apply(&mut self, chunk: &mut Chunk, spool: &Arc<Origin>, mut redactor: Option<&mut Redactor>) {
        // Whoever writes to a Unix socket is on this machine, whatever its header says.
        let is_local = ["unix://", "unixgram://"].iter().any(|scheme| spool.source_name().starts_with(scheme));
        let (senders, mut last_key) = (std::mem::take(&mut chunk.senders), Vec::new());
        let Chunk { text, records, senders: named, .. } = chunk;
        let text_len = text.len();
        for (index, record) in records.iter().enumerate() {
            let sender = senders.origin_of(index).unwrap_or(spool);
            self.tape.clear();
            text.truncate(text_len);
            syslog::header(text, record.text, Certainty::Guessed, &mut self.tape);
            let part =
                |key: &[u8]| tape::member(text, &self.tape, key).map_or(&[][..], |part| text.at(part.field.value));
            let (host, program) = (if is_local { &[] } else { part(b"host") }, part(b"app"));
            self.key.clear();
            for piece in [&Arc::as_ptr(sender).addr().to_ne_bytes()[..], host, b" ", program] {
                self.key.extend_from_slice(piece);
            }
            if self.key == last_key {
                continue;
            }
            last_key.clone_from(&self.key);
            if self.known.len() == MAX_KNOWN_SENDERS {
                self.known.clear();
            }
            let (_, origin) = self.known.entry_ref(&self.key[..]).or_insert_with(|| {
                let mut identity = Identity::default();
                identity.set(Name::Host, host);
                identity.set(Name::Service, program);
                let origin = sender.with_sender(None, &identity);
                if let Some(redactor) = &mut redactor {
                    origin.change_attributes(|attributes| redactor.clean_attributes(attributes));
                }
                (sender.clone(), Arc::new(origin))
            });
            named.start_run(index, Some(origin.clone()));
        }
        text.truncate(text_len);
    }
}
