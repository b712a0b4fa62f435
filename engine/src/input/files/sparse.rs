//! Holes and runs of NULs in a plain file.
//!
//! NULs at a file's end are not data yet. A writer that preallocates fills them in later, and so does a network share
//! that shows a new size before the new bytes.

use crate::base::fs::LogFile;
use std::io;

const BLOCK: u64 = 16 << 10;

/// Where the hole that reaches up to `end` begins, or `end` if there is none. The result is at least `floor`.
pub(super) fn start_of_hole(file: &dyn LogFile, floor: u64, end: u64) -> u64 {
    if end <= floor || file.next_data(end - 1) < end {
        return end;
    }
    let (mut low, mut high) = (floor, end - 1);
    while low < high {
        let middle = low.midpoint(high);
        if file.next_data(middle) >= end { high = middle } else { low = middle + 1 }
    }
    low
}

/// The offset after the last byte that is no NUL, among those from `floor` up to `size`. `floor` if there is none.
pub(super) fn end_of_data(file: &dyn LogFile, floor: u64, size: u64) -> io::Result<u64> {
    let mut last = [0];
    if size <= floor || (file.fill_at(&mut last, size - 1)? == 1 && last != [0]) {
        return Ok(size.max(floor));
    }
    let (mut block, mut end) = (vec![0; BLOCK as usize], size);
    while end > floor {
        end = start_of_hole(file, floor, end);
        let start = end.saturating_sub(BLOCK).max(floor);
        let len = file.fill_at(&mut block[..(end - start) as usize], start)?;
        if let Some(last) = block[..len].iter().rposition(|&byte| byte != 0) {
            return Ok(start + last as u64 + 1);
        }
        end = start;
    }
    Ok(floor)
}

/// Like [`end_of_data`], but it goes forward and stops at the first block of NULs. So it costs what was written, and
/// not what is left of the room that the writer has set aside.
pub(super) fn end_of_filled(file: &dyn LogFile, floor: u64, size: u64) -> io::Result<u64> {
    let (mut block, mut end) = (vec![0; BLOCK as usize], floor);
    while end < size {
        let len = file.fill_at(&mut block[..BLOCK.min(size - end) as usize], end)?;
        let Some(last) = block[..len].iter().rposition(|&byte| byte != 0) else { break };
        end += last as u64 + 1;
    }
    Ok(end)
}
