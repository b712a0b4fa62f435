//! Stands in for TLS in a build without it. No value of these types can exist.

use crate::base::error::Error;
use crate::config::Listener;
use std::io;
use std::net::TcpStream;
use std::path::Path;

pub(crate) enum Client {}
pub(crate) enum Server {}
pub(crate) enum Session {}

impl Client {
    pub(crate) fn new(_: super::Credentials<'_>) -> Result<Self, Error> {
        Err(Error::left_out("target", "tls"))
    }

    pub(crate) fn offering(&self, _: Option<&str>) -> Self {
        match *self {}
    }

    pub(crate) fn connect(&self, _: &str, _: &TcpStream) -> io::Result<Session> {
        match *self {}
    }
}

impl Server {
    pub(crate) fn new(_: &Path, _: &Listener, _: Option<&str>) -> Result<Self, Error> {
        Err(Error::left_out("tls_cert", "tls"))
    }

    pub(crate) fn accept(&self) -> io::Result<Session> {
        match *self {}
    }
}

impl Session {
    pub(crate) fn read(&mut self, _: &TcpStream, _: &mut [u8]) -> io::Result<Option<usize>> {
        match *self {}
    }

    pub(crate) fn queue(&mut self, _: &[u8]) {}

    pub(crate) fn close(&mut self) {}

    pub(crate) fn flush(&mut self, _: &TcpStream) -> io::Result<()> {
        match *self {}
    }
}
