//! Receiving from a UDP socket many datagrams at a time, and asking the kernel how many it has dropped.

use std::io;
use std::net::{SocketAddr, UdpSocket};

const DATAGRAMS_PER_CALL: usize = 32;
const LARGEST: usize = 64 << 10;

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
        use std::os::fd::AsRawFd;

        /// It serves for a run of calls on one socket. It can't be kept for longer, because it is not `Send`.
        pub(crate) struct DatagramReader<'a> {
            socket: &'a UdpSocket,
            buffers: &'a mut DatagramBuffers,
            headers: MultiHeaders<SockaddrStorage>,
        }

        impl<'a> DatagramReader<'a> {
            pub(crate) fn new(socket: &'a UdpSocket, buffers: &'a mut DatagramBuffers) -> Self {
                Self { socket, buffers, headers: MultiHeaders::preallocate(DATAGRAMS_PER_CALL, None) }
            }

            /// Gives `take` each datagram of one call, with its sender.
            pub(crate) fn receive(&mut self, mut take: impl FnMut(Option<SocketAddr>, &[u8])) -> io::Result<()> {
                let mut rooms = self.buffers.0.chunks_exact_mut(LARGEST);
                let mut slices: [_; DATAGRAMS_PER_CALL] =
                    std::array::from_fn(|_| [io::IoSliceMut::new(rooms.next().unwrap_or_default())]);
                let socket = self.socket.as_raw_fd();
                for datagram in recvmmsg(socket, &mut self.headers, &mut slices, MsgFlags::empty(), None)? {
                    take(datagram.address.and_then(socket_address), datagram.iovs().next().unwrap_or_default());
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
        pub(crate) fn dropped_by_kernel(socket: &UdpSocket) -> u32 {
            let mut counts = [0_u32; libc::SK_MEMINFO_DROPS as usize + 1];
            let (socket, mut len) = (socket.as_raw_fd(), size_of_val(&counts) as libc::socklen_t);
            // SAFETY: the kernel writes at most `len` bytes. If it fails, the counts stay zero.
            unsafe {
                libc::getsockopt(socket, libc::SOL_SOCKET, libc::SO_MEMINFO, counts.as_mut_ptr().cast(), &mut len);
            }
            counts[libc::SK_MEMINFO_DROPS as usize]
        }
    }
    _ => {
        pub(crate) struct DatagramReader<'a> {
            socket: &'a UdpSocket,
            buffers: &'a mut DatagramBuffers,
        }

        impl<'a> DatagramReader<'a> {
            pub(crate) fn new(socket: &'a UdpSocket, buffers: &'a mut DatagramBuffers) -> Self {
                Self { socket, buffers }
            }

            pub(crate) fn receive(&mut self, mut take: impl FnMut(Option<SocketAddr>, &[u8])) -> io::Result<()> {
                let (len, sender) = self.socket.recv_from(&mut self.buffers.0)?;
                take(Some(sender), &self.buffers.0[..len]);
                Ok(())
            }
        }

        pub(crate) fn dropped_by_kernel(_: &UdpSocket) -> u32 {
            0
        }
    }
}
