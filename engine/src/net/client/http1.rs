//! One HTTP/1.1 connection: ureq's protocol over a `Socket`, so that a body is sent from where it lies.

use super::socket::{Dialer, Socket};
use std::io::{self, Error};
use std::time::{Duration, Instant};
use ureq_proto::client::state::{RecvBody, RecvResponse};
use ureq_proto::client::{Await100Result, Call, RecvBodyResult, RecvResponseResult, SendRequestResult};
use ureq_proto::http::{Method, Request, Response, header};

/// Enough for a bulk reply in which every item has failed.
const MAX_REPLY_BYTES: usize = 32 << 20;
const MAX_ERROR_BYTES: usize = 64 << 10;
const MAX_HEAD_BYTES: usize = 64 << 10;
/// A body up to this size is written together with its head.
const SMALL_BODY: usize = 16 << 10;
/// Firewalls forget idle connections, and tell neither side.
const LONGEST_IDLE: Duration = Duration::from_secs(15);
const EARLY_REPLY_WAIT: Duration = Duration::from_millis(100);

pub(crate) struct Http1Connection {
    socket: Socket,
    scratch: Box<[u8]>,
    unparsed: Vec<u8>,
    /// It is set only if the last exchange has left the connection fit for another.
    idle_since: Option<Instant>,
}

impl Http1Connection {
    pub(crate) fn new(socket: Socket) -> Self {
        Self { socket, scratch: vec![0; MAX_HEAD_BYTES].into(), unparsed: Vec::new(), idle_since: None }
    }

    /// Uses the connection in `kept` if that is fit for it, or else a new one. Leaves there one that is fit for the next.
    pub(crate) fn exchange_reusing(
        kept: &mut Option<Self>,
        dialer: &Dialer,
        request: Request<()>,
        body: &[u8],
        timeout: Duration,
    ) -> io::Result<Response<Vec<u8>>> {
        let reused = kept.take().and_then(Self::if_usable);
        let mut connection = reused.map_or_else(|| dialer.connect().map(Self::new), Ok)?;
        let reply = connection.exchange(request, body, timeout)?;
        *kept = Some(connection).filter(Self::is_idle);
        Ok(reply)
    }

    fn is_idle(&self) -> bool {
        self.idle_since.is_some_and(|since| since.elapsed() < LONGEST_IDLE)
    }

    /// Whatever a server sends to an idle connection is its farewell.
    fn if_usable(mut self) -> Option<Self> {
        (self.is_idle() && matches!(self.socket.read(&mut self.scratch, Duration::ZERO), Ok(0))).then_some(self)
    }

    fn exchange(&mut self, request: Request<()>, body: &[u8], timeout: Duration) -> io::Result<Response<Vec<u8>>> {
        self.idle_since = None;
        let (mut head, call) = self.encode_head(request, body.len()).map_err(Error::other)?;
        let (small, large) = body.split_at(if body.len() <= SMALL_BODY { body.len() } else { 0 });
        head.extend(small);
        let Err(error) = self.socket.write_all(&head).and_then(|()| self.socket.write_all(large)) else {
            return self.read_reply(call, Instant::now() + timeout);
        };
        // A server may refuse a request, and hang up, before it has read all of it.
        let early = self.read_reply(call, Instant::now() + EARLY_REPLY_WAIT);
        self.idle_since = None;
        early.ok().filter(|reply| !reply.status().is_success()).ok_or(error)
    }

    /// Sends a request with no body, and gives `take` the body of a success as it comes. That may go on for `timeout`.
    /// Gives the head, with the body of a failure.
    pub(crate) fn stream(
        mut self,
        request: Request<()>,
        timeout: Duration,
        take: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<Response<Vec<u8>>> {
        let ((head, mut call), deadline) =
            (self.encode_head(request, 0).map_err(Error::other)?, Instant::now() + timeout);
        self.socket.write_all(&head)?;
        let (head, mut body) = (self.read_head(&mut call, deadline)?, Vec::new());
        match call.proceed() {
            Some(RecvResponseResult::RecvBody(call)) if head.status().is_success() => {
                drop(self.read_body(call, deadline, take)?)
            }
            Some(RecvResponseResult::RecvBody(call)) => {
                drop(self.read_body(call, deadline, collect(&mut body, MAX_ERROR_BYTES)))
            }
            _ => {}
        }
        Ok(head.map(|()| body))
    }

    fn encode_head(
        &mut self,
        mut request: Request<()>,
        body_len: usize,
    ) -> Result<(Vec<u8>, Call<RecvResponse>), ureq_proto::Error> {
        if matches!(*request.method(), Method::POST | Method::PUT) {
            request.headers_mut().insert(header::CONTENT_LENGTH, body_len.into());
        }
        let server =
            request.uri().authority().filter(|_| self.socket.is_forwarded).map(|server| format!("http://{server}"));
        let path_start = request.method().as_str().len() + 1;
        let (mut call, mut head) = (Call::new(request)?.proceed(), Vec::new());
        while !call.can_proceed() {
            let len = call.write(&mut self.scratch)?;
            head.extend(&self.scratch[..len]);
        }
        head.splice(path_start..path_start, server.unwrap_or_default().into_bytes());
        let next = match call.proceed()?.expect("the head is complete") {
            SendRequestResult::Await100(call) => call.proceed()?,
            SendRequestResult::SendBody(call) => Await100Result::SendBody(call),
            SendRequestResult::RecvResponse(call) => Await100Result::RecvResponse(call),
        };
        match next {
            Await100Result::RecvResponse(call) => Ok((head, call)),
            Await100Result::SendBody(mut call) => {
                call.consume_direct_write(body_len)?;
                Ok((head, call.proceed().expect("the body is complete")))
            }
        }
    }

    fn read_head(&mut self, call: &mut Call<RecvResponse>, deadline: Instant) -> io::Result<Response<()>> {
        loop {
            let (used, head) = call.try_response(&self.unparsed, false).map_err(Error::other)?;
            self.unparsed.drain(..used);
            match head {
                Some(head) => return Ok(head),
                None if used == 0 => self.receive(deadline)?,
                None => {}
            }
        }
    }

    fn read_reply(&mut self, mut call: Call<RecvResponse>, deadline: Instant) -> io::Result<Response<Vec<u8>>> {
        let head = self.read_head(&mut call, deadline)?;
        let (mut body, limit) =
            (Vec::new(), if head.status().is_success() { MAX_REPLY_BYTES } else { MAX_ERROR_BYTES });
        let must_close = match call.proceed() {
            // The status is the answer, even if the body is cut short.
            Some(RecvResponseResult::RecvBody(call)) => match self.read_body(call, deadline, collect(&mut body, limit))
            {
                Ok(Some(RecvBodyResult::Cleanup(call))) => call.must_close_connection(),
                _ => true,
            },
            Some(RecvResponseResult::Cleanup(call)) => call.must_close_connection(),
            _ => true,
        };
        self.idle_since = (!must_close && self.unparsed.is_empty()).then(Instant::now);
        Ok(head.map(|()| body))
    }

    /// It fails unless the body comes to the end that it had announced.
    fn read_body(
        &mut self,
        mut call: Call<RecvBody>,
        deadline: Instant,
        mut take: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<Option<RecvBodyResult>> {
        let ends_with_connection = call.body_mode() == ureq_proto::BodyMode::CloseDelimited;
        while ends_with_connection || !call.can_proceed() {
            let (used, len) = call.read(&self.unparsed, &mut self.scratch).map_err(Error::other)?;
            self.unparsed.drain(..used);
            take(&self.scratch[..len])?;
            if used == 0 {
                self.receive(deadline)?;
            }
        }
        Ok(call.proceed())
    }

    fn receive(&mut self, deadline: Instant) -> io::Result<()> {
        if self.unparsed.len() > MAX_HEAD_BYTES {
            return Err(Error::other("the head of the reply is too long"));
        }
        let patience = deadline.checked_duration_since(Instant::now()).ok_or(io::ErrorKind::TimedOut)?;
        let len = self.socket.read(&mut self.scratch, patience)?;
        self.unparsed.extend(&self.scratch[..len]);
        Ok(())
    }
}

/// Adds to `body`, and fails once that has `limit` bytes.
fn collect(body: &mut Vec<u8>, limit: usize) -> impl FnMut(&[u8]) -> io::Result<()> {
    move |bytes| {
        body.extend(bytes);
        if body.len() < limit { Ok(()) } else { Err(Error::other("the reply is too long")) }
    }
}
