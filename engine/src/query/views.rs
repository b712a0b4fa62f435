//! Arrow's string views into a chunk. Its own constructor spends as long checking them as scanning them took.
#![allow(unsafe_code)]

use arrow_array::StringViewArray;
use arrow_array::builder::make_view;
use arrow_buffer::{Buffer, NullBuffer};
use lograil_kernel::buffer::Span;

pub(super) const INLINE: usize = 12;
const HIGH_BITS: u128 = u128::from_le_bytes([0x80; 16]);

/// Each span must be UTF-8, and `present` must have a bit for each.
pub(super) fn into(text: &Buffer, spans: impl Iterator<Item = Span>, present: NullBuffer) -> StringViewArray {
    let view = |span: Span| {
        let bytes = &text[span.range()];
        if let Some(ahead) = text[span.start as usize..].first_chunk().filter(|_| bytes.len() <= INLINE) {
            let inline = u128::from_le_bytes(*ahead) & ((1 << (8 * bytes.len())) - 1);
            if inline & HIGH_BITS == 0 {
                return inline << 32 | bytes.len() as u128;
            }
        }
        assert!(
            bytes.is_ascii() || simdutf8::basic::from_utf8(bytes).is_ok(),
            "records are repaired before they are parsed"
        );
        make_view(bytes, 0, span.start)
    };
    let views: Vec<u128> = spans.map(view).collect();
    assert_eq!(views.len(), present.len());
    // SAFETY: each view is of a slice of `text`, the only buffer, and that slice was just seen to be UTF-8.
    // An inline view is its length, then its bytes, then zeros. The lengths are equal.
    unsafe { StringViewArray::new_unchecked(views.into(), vec![text.clone()].into(), Some(present)) }
}
