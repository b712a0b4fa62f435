//! The bytes of a segment that is in memory.

/// An allocator reuses blocks of one size exactly. With a buffer of its own size for each segment, the holes between
/// them would take as much memory again.
const BLOCK: usize = 32 << 10;

/// Invariant: every block but the last is full.
#[derive(Default)]
pub(crate) struct Blocks(Vec<Vec<u8>>);

impl Blocks {
    pub(super) fn extend(&mut self, bytes: &[u8]) {
        let room = self.0.last().map_or(0, |last| BLOCK - last.len());
        let (for_last, rest) = bytes.split_at(room.min(bytes.len()));
        if let Some(last) = self.0.last_mut() {
            last.extend_from_slice(for_last);
        }
        for piece in rest.chunks(BLOCK) {
            self.0.push_mut(Vec::with_capacity(BLOCK)).extend_from_slice(piece);
        }
    }

    /// Reads until `into` is full or the bytes end, and tells how many it has read.
    pub(super) fn fill_at(&self, into: &mut [u8], offset: usize) -> usize {
        let (mut filled, mut skipped) = (0, offset % BLOCK);
        for block in self.0.iter().take((offset + into.len()).div_ceil(BLOCK)).skip(offset / BLOCK) {
            let piece = block.get(std::mem::take(&mut skipped)..).unwrap_or_default();
            let len = piece.len().min(into.len() - filled);
            into[filled..][..len].copy_from_slice(&piece[..len]);
            filled += len;
        }
        filled
    }
}

#[test]
fn any_range_reads_as_it_was_written() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut near_an_edge = |blocks| (random.usize(..blocks) * BLOCK + random.usize(..5)).saturating_sub(2);
    let (mut blocks, mut written) = (Blocks::default(), Vec::new());
    for _ in 0..40 {
        let bytes: Vec<u8> = (written.len()..).take(near_an_edge(3)).map(|place| (place % 251) as u8).collect();
        blocks.extend(&bytes);
        written.extend(bytes);
        for _ in 0..20 {
            let (offset, mut into) = (near_an_edge(written.len() / BLOCK + 2), vec![0; near_an_edge(4)]);
            let (filled, rest) = (blocks.fill_at(&mut into, offset), written.get(offset..).unwrap_or_default());
            assert!(into[..filled] == rest[..rest.len().min(into.len())], "{offset}");
        }
    }
}
