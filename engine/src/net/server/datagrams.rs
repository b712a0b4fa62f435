//! Receiving from a socket many datagrams at a time, and asking the kernel how many it has dropped.

use super::port::Port;
use std::io;
use std::net::SocketAddr;

const DATAGRAMS_PER_CALL: usize = 32;
/// UDP has 64 KiB at most. A Unix socket's may be as large as its sender's buffer, and one that fills this is cut.
pub(crate) const LARGEST: usize = 256 << 10;

/// Room for the datagrams of one call. Only the pages that datagrams reach take memory.
pub(crate) struct DatagramBuffers(Vec<u8>);

impl Default for DatagramBuffers {
    fn default() -> Self {
        Self(vec![0; DATAGRAMS_PER_CALL * LARGEST])
    }
}

std::cfg_select! {
    target_os = "linux" => {
        use nix::sys::socket::{MsgFlags, MultiHeaders, SockaddrStorage, recvmmsg};
        use std::os::fd::{AsFd, AsRawFd};

        /// It serves for a run of calls on one socket. It can't be kept for longer, because it is not `Send`.
        pub(crate) struct DatagramReader<'a> {
            socket: &'a Port,
            buffers: &'a mut DatagramBuffers,
            headers: MultiHeaders<SockaddrStorage>,
        }

        impl<'a> DatagramReader<'a> {
            pub(crate) fn new(socket: &'a Port, buffers: &'a mut DatagramBuffers) -> Self {
                Self { socket, buffers, headers: MultiHeaders::preallocate(DATAGRAMS_PER_CALL, None) }
            }

            /// Gives `take` each datagram of one call, with its sender.
            pub(crate) fn receive(&mut self, mut take: impl FnMut(Option<SocketAddr>, &[u8])) -> io::Result<()> {
                let mut rooms = self.buffers.0.chunks_exact_mut(LARGEST);
                let mut slices: [_; DATAGRAMS_PER_CALL] =
                    std::array::from_fn(|_| [io::IoSliceMut::new(rooms.next().unwrap_or_default())]);
                let socket = self.socket.as_fd().as_raw_fd();
                for datagram in recvmmsg(socket, &mut self.headers, &mut slices, MsgFlags::empty(), None)? {
                    // For a Unix sender with no name the kernel writes no address, and old bytes could pass for one.
                    let address = datagram.address.filter(|_| matches!(self.socket, Port::Datagram(_)));
                    take(address.and_then(socket_address), datagram.iovs().next().unwrap_or_default());
                }
                Ok(())
            }
        }

        fn socket_address(address: SockaddrStorage) -> Option<SocketAddr> {
            let v4 = address.as_sockaddr_in().map(|&v4| v4.into());
            v4.or_else(|| address.as_sockaddr_in6().map(|&v6| v6.into()))
        }

        /// How many datagrams the kernel has dropped for this socket. The count wraps.
        #[allow(unsafe_code, reason = "no safe library offers SO_MEMINFO")]
        pub(crate) fn dropped_by_kernel(socket: &Port) -> u32 {
            let mut counts = [0_u32; libc::SK_MEMINFO_DROPS as usize + 1];
            let (socket, mut len) = (socket.as_fd().as_raw_fd(), size_of_val(&counts) as libc::socklen_t);
            // SAFETY: the kernel writes at most `len` bytes. If it fails, the counts stay zero.
            unsafe {
                libc::getsockopt(socket, libc::SOL_SOCKET, libc::SO_MEMINFO, counts.as_mut_ptr().cast(), &mut len);
            }
            counts[libc::SK_MEMINFO_DROPS as usize]
        }
    }
    _ => {
        pub(crate) struct DatagramReader<'a> {
            socket: &'a Port,
            buffers: &'a mut DatagramBuffers,
        }

        impl<'a> DatagramReader<'a> {
            pub(crate) fn new(socket: &'a Port, buffers: &'a mut DatagramBuffers) -> Self {
                Self { socket, buffers }
            }

            pub(crate) fn receive(&mut self, mut take: impl FnMut(Option<SocketAddr>, &[u8])) -> io::Result<()> {
                let (len, _, sender) = rustix::net::recvfrom(self.socket, &mut self.buffers.0[..LARGEST], rustix::net::RecvFlags::empty())?;
                take(sender.and_then(|sender| sender.try_into().ok()), &self.buffers.0[..len]);
                Ok(())
            }
        }

        pub(crate) fn dropped_by_kernel(_: &Port) -> u32 {
            0
        }
    }
}
