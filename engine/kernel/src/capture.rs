//! The record that an eBPF probe on `write` would put in a ring buffer. `include/lograil_capture.h` has it for C.

use core::mem::offset_of;

pub const MAGIC: u32 = u32::from_le_bytes(*b"LRWC");
pub const VERSION: u32 = 1;
pub const MAX_CAPTURED: u32 = 64 << 10;

/// The header of one capture. Its numbers are little-endian, and `captured` bytes of payload follow it.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub magic: u32,
    pub version: u32,
    /// The thread, as the kernel names it.
    pub pid: u32,
    /// The process.
    pub tgid: u32,
    pub cgroup_id: u64,
    /// Nanoseconds since the Unix epoch, or 0.
    pub time_ns: u64,
    /// The file descriptor.
    pub stream: u32,
    pub written: u32,
    pub captured: u32,
    pub reserved: u32,
}

pub const HEADER_LEN: usize = size_of::<Header>();

const _: () = {
    assert!(HEADER_LEN == 48 && offset_of!(Header, version) == 4 && offset_of!(Header, pid) == 8);
    assert!(offset_of!(Header, tgid) == 12 && offset_of!(Header, cgroup_id) == 16 && offset_of!(Header, time_ns) == 24);
    assert!(
        offset_of!(Header, stream) == 32 && offset_of!(Header, written) == 36 && offset_of!(Header, captured) == 40
    );
};

impl Header {
    /// The error says what is wrong with it.
    pub fn read(bytes: &[u8; HEADER_LEN]) -> Result<Self, &'static str> {
        let word = |offset: usize| u32::from_le_bytes(bytes.as_chunks().0[offset / 4]);
        let long = |offset: usize| u64::from_le_bytes(bytes.as_chunks().0[offset / 8]);
        let header = Self {
            magic: word(offset_of!(Self, magic)),
            version: word(offset_of!(Self, version)),
            pid: word(offset_of!(Self, pid)),
            tgid: word(offset_of!(Self, tgid)),
            cgroup_id: long(offset_of!(Self, cgroup_id)),
            time_ns: long(offset_of!(Self, time_ns)),
            stream: word(offset_of!(Self, stream)),
            written: word(offset_of!(Self, written)),
            captured: word(offset_of!(Self, captured)),
            reserved: word(offset_of!(Self, reserved)),
        };
        match header {
            _ if header.magic != MAGIC => Err("it is no capture record"),
            _ if header.version != VERSION => Err("its version is not 1"),
            _ if header.captured > header.written.min(MAX_CAPTURED) => {
                Err("it captures more than was written, or than 64 KiB")
            }
            _ => Ok(header),
        }
    }
}
