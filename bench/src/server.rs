//! A listener on loopback, with a thread for each connection.

use std::io;
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::JoinHandle;

/// Stops listening when it is dropped, and ends its connections.
pub struct Server {
    pub address: SocketAddr,
    stopped: Arc<AtomicBool>,
    accepting: Option<JoinHandle<()>>,
}

impl Server {
    /// Port 0 takes any free one. `serve` gets each connection and its number.
    pub fn listen(
        port: u16,
        serve: impl Fn(&TcpStream, usize) -> io::Result<()> + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        let (address, stopped, serve) = (listener.local_addr()?, Arc::new(AtomicBool::new(false)), Arc::new(serve));
        let is_stopped = stopped.clone();
        let accepting = std::thread::spawn(move || {
            let mut open = Vec::new();
            for stream in listener.incoming().flatten().take_while(|_| !is_stopped.load(Relaxed)).map(Arc::new) {
                let (serve, connection) = (serve.clone(), open.len());
                open.push(Arc::downgrade(&stream));
                std::thread::spawn(move || stream.set_nodelay(true).and_then(|()| serve(&stream, connection)));
            }
            open.iter().filter_map(|stream| stream.upgrade()).for_each(|stream| _ = stream.shutdown(Shutdown::Both));
        });
        Ok(Self { address, stopped, accepting: Some(accepting) })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stopped.store(true, Relaxed);
        if TcpStream::connect(self.address).is_ok() {
            self.accepting.take().map(JoinHandle::join);
        }
    }
}
