//! The two calls on a UDP socket that no safe library offers.
#![allow(unsafe_code)]

use std::io;
use std::net::UdpSocket;

const DATAGRAMS: usize = 32;
const LARGEST: usize = 64 << 10;

/// Only the pages that datagrams reach take memory.
pub(super) struct Batch(Vec<u8>);

impl Default for Batch {
    fn default() -> Self {
        Self(vec![0; DATAGRAMS * LARGEST])
    }
}

#[cfg(target_os = "linux")]
impl Batch {
    /// Gives each datagram with a number that stands for its sender.
    pub(super) fn receive(&mut self, socket: &UdpSocket, mut take: impl FnMut(u64, &[u8])) -> io::Result<()> {
        use std::os::fd::AsRawFd;
        let mut senders = [[0_u8; size_of::<libc::sockaddr_in6>()]; DATAGRAMS];
        let mut slots = self.0.chunks_exact_mut(LARGEST);
        let mut vectors: [_; DATAGRAMS] =
            std::array::from_fn(|_| io::IoSliceMut::new(slots.next().unwrap_or_default()));
        // SAFETY: a header is integers and pointers, for which zero is valid.
        let mut headers: [libc::mmsghdr; DATAGRAMS] = unsafe { std::mem::zeroed() };
        for ((header, vector), sender) in headers.iter_mut().zip(&mut vectors).zip(&mut senders) {
            let header = &mut header.msg_hdr;
            (header.msg_iov, header.msg_iovlen) = (std::ptr::from_mut(vector).cast(), 1);
            (header.msg_name, header.msg_namelen) = (sender.as_mut_ptr().cast(), sender.len() as _);
        }
        // SAFETY: each header points at buffers of the stated sizes, which outlive the call and are not otherwise
        // in use. `IoSliceMut` has the layout of `iovec`.
        let count = unsafe {
            libc::recvmmsg(socket.as_raw_fd(), headers.as_mut_ptr(), DATAGRAMS as _, 0, std::ptr::null_mut())
        };
        let count = usize::try_from(count).map_err(|_| io::Error::last_os_error())?;
        for ((header, vector), sender) in headers[..count].iter().zip(&vectors).zip(&senders) {
            take(xxhash_rust::xxh3::xxh3_64(sender), &vector[..header.msg_len as usize]);
        }
        Ok(())
    }
}

/// How many datagrams the kernel has dropped for this socket. The count wraps.
#[cfg(target_os = "linux")]
pub(super) fn drops(socket: &UdpSocket) -> u32 {
    use std::os::fd::AsRawFd;
    let mut counts = [0_u32; libc::SK_MEMINFO_DROPS as usize + 1];
    let mut len = size_of_val(&counts) as libc::socklen_t;
    // SAFETY: the kernel writes at most `len` bytes. If it fails, the counts stay zero.
    unsafe {
        libc::getsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_MEMINFO, counts.as_mut_ptr().cast(), &mut len);
    }
    counts[libc::SK_MEMINFO_DROPS as usize]
}

#[cfg(not(target_os = "linux"))]
impl Batch {
    pub(super) fn receive(&mut self, socket: &UdpSocket, mut take: impl FnMut(u64, &[u8])) -> io::Result<()> {
        use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
        let (len, sender) = socket.recv_from(&mut self.0)?;
        take(BuildHasherDefault::<DefaultHasher>::default().hash_one(sender), &self.0[..len]);
        Ok(())
    }
}

#[cfg(not(target_os = "linux"))]
pub(super) fn drops(_: &UdpSocket) -> u32 {
    0
}
