//! A byte buffer that may be read and written a little past its end.

use alloc::vec::Vec;
use core::ops::{Deref, DerefMut, Range};
use wide::u8x16;

/// Initialised bytes that always follow the contents, so that short copies can have a fixed size.
pub const PADDING: usize = 256;

/// A range of a [`Buffer`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    #[inline]
    pub fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32 }
    }

    #[inline]
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    #[inline]
    pub fn len(self) -> usize {
        (self.end - self.start) as usize
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.start == self.end
    }

    #[inline]
    pub fn contains(self, other: Self) -> bool {
        self.start <= other.start && other.end <= self.end
    }

    #[inline]
    pub fn overlaps(self, other: Self) -> bool {
        self.start < other.end && other.start < self.end
    }

    /// The part of this span at `range`, which counts from the span's start.
    #[inline]
    pub fn part(self, range: Range<usize>) -> Self {
        Self::new(self.start as usize + range.start, self.start as usize + range.end)
    }
}

/// Like `Vec<u8>`, but its spare room is initialised, so a file read or an encoder can fill it in safe code.
#[derive(Debug, Default)]
pub struct Buffer {
    storage: Vec<u8>,
    len: usize,
}

impl Buffer {
    /// The storage with its padding, and the length of the contents.
    pub fn into_parts(self) -> (Vec<u8>, usize) {
        (self.storage, self.len)
    }

    /// The reverse of [`Self::into_parts`].
    pub fn from_parts(storage: Vec<u8>, len: usize) -> Self {
        Self { storage, len }
    }

    pub fn capacity(&self) -> usize {
        self.storage.len()
    }

    #[inline]
    pub fn at(&self, span: Span) -> &[u8] {
        &self.storage[span.range()]
    }

    /// How many bytes of `span` come before the first of the `stops`, or all. Over the short distances within a line,
    /// this takes far less than a call of `memchr` does.
    #[inline(always)]
    pub fn len_before(&self, span: Span, stops: &[u8]) -> usize {
        self.len_before_match(span, |lane| {
            stops.iter().fold(u8x16::splat(0), |any, &stop| any | lane.simd_eq(u8x16::splat(stop)))
        })
    }

    /// The same for the first byte that `matches` sets the top bit of.
    #[inline(always)]
    pub(crate) fn len_before_match(&self, span: Span, matches: impl Fn(u8x16) -> u8x16) -> usize {
        let mut at = span.start as usize;
        while at < span.end as usize
            && let Some(lane) = self.storage.get(at..at + 16).and_then(<[u8]>::first_chunk::<16>)
        {
            match matches(u8x16::from(*lane)).to_bitmask() {
                0 => at += 16,
                found => return span.len().min(at - span.start as usize + found.trailing_zeros() as usize),
            }
        }
        span.len()
    }

    #[inline(always)]
    pub fn has_any(&self, span: Span, bytes: &[u8]) -> bool {
        self.len_before(span, bytes) < span.len()
    }

    /// The contents and, unless nothing was ever written, at least [`PADDING`] arbitrary bytes after them.
    #[inline]
    pub fn padded(&self) -> &[u8] {
        &self.storage
    }

    /// The same, with room for `count` more bytes.
    #[inline]
    pub fn padded_mut(&mut self, count: usize) -> &mut [u8] {
        self.spare(count);
        &mut self.storage
    }

    /// Room for `count` more bytes and the padding. [`Self::advance`] keeps what was written there.
    #[inline]
    pub fn spare(&mut self, count: usize) -> &mut [u8] {
        if self.storage.len() < self.len + count + PADDING {
            self.grow(count);
        }
        &mut self.storage[self.len..]
    }

    /// Allocates for `count` more bytes without touching them. Growing in steps leaves holes that stay resident.
    pub fn expect(&mut self, count: usize) {
        self.storage.reserve((self.len + count).saturating_sub(self.storage.len()));
    }

    #[cold]
    fn grow(&mut self, count: usize) {
        // Zeroing makes memory resident, so only the allocation doubles, not the part in use.
        let needed = self.len + count + PADDING;
        self.storage.resize(needed + (needed / 8).min(32 << 10), 0);
    }

    #[inline]
    pub fn advance(&mut self, count: usize) {
        self.len += count;
        debug_assert!(self.len + PADDING <= self.storage.len());
    }

    #[inline]
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    #[inline]
    pub fn clear(&mut self) {
        self.len = 0;
    }

    #[inline]
    pub fn push(&mut self, byte: u8) {
        self.spare(1)[0] = byte;
        self.len += 1;
    }

    #[inline(always)]
    pub fn extend(&mut self, bytes: &[u8]) {
        self.spare(bytes.len())[..bytes.len()].copy_from_slice(bytes);
        self.len += bytes.len();
    }

    /// Appends `bytes` and tells where they are.
    #[inline(always)]
    pub fn append(&mut self, bytes: &[u8]) -> Span {
        self.extend(bytes);
        Span::new(self.len - bytes.len(), self.len)
    }

    /// Appends a span of another buffer; quicker than [`Self::extend`] when the span is short.
    #[inline]
    pub fn extend_span(&mut self, source: &Buffer, span: Span) {
        const SHORT: usize = 32;
        match source.storage.get(span.start as usize..span.start as usize + SHORT) {
            Some(bytes) if span.len() <= SHORT => {
                self.spare(SHORT)[..SHORT].copy_from_slice(bytes);
                self.len += span.len();
            }
            _ => self.extend(source.at(span)),
        }
    }

    /// Appends another buffer; quicker than [`Self::extend`] when that is short.
    #[inline(always)]
    pub fn extend_short(&mut self, source: &Buffer) {
        const SHORT: usize = 64;
        match source.storage.first_chunk::<SHORT>() {
            Some(bytes) if source.len <= SHORT => {
                self.spare(SHORT)[..SHORT].copy_from_slice(bytes);
                self.len += source.len;
            }
            _ => self.extend(source),
        }
    }

    #[inline]
    pub fn extend_within(&mut self, range: Range<usize>) {
        const SHORT: usize = 32;
        let count = range.len();
        self.spare(count);
        match self.storage[range.start..].first_chunk::<SHORT>() {
            Some(&bytes) if count <= SHORT => self.storage[self.len..][..SHORT].copy_from_slice(&bytes),
            _ => self.storage.copy_within(range, self.len),
        }
        self.len += count;
    }

    /// Moves everything from `at` on up by `count` bytes, leaving arbitrary bytes in the gap.
    pub fn open_gap(&mut self, at: usize, count: usize) {
        self.spare(count);
        self.storage.copy_within(at..self.len, at + count);
        self.len += count;
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.storage[..self.len]
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.storage[..self.len]
    }
}

impl From<&[u8]> for Buffer {
    fn from(bytes: &[u8]) -> Self {
        let mut buffer = Self::default();
        buffer.extend(bytes);
        buffer
    }
}

impl core::fmt::Write for Buffer {
    fn write_str(&mut self, text: &str) -> core::fmt::Result {
        self.extend(text.as_bytes());
        Ok(())
    }
}
