//! Telling a log from the binary files that lie beside it, such as wtmp, lastlog and the journal.
//!
//! Leaving out a log would lose it, so text gets the benefit of the doubt: a log may have invalid UTF-8, control
//! characters as separators, NULs between its records, and a run of NULs where a crash tore it.

/// How much of a file's start is judged.
pub(super) const SAMPLE_BYTES: usize = 8 << 10;
/// A binary file's first bytes may hold a newline by chance, but hardly after this many characters.
const CONVINCING_LINE: usize = 8;
/// Random bytes have a control character in every ten.
const BYTES_PER_ODDITY: usize = 25;

const MAGIC: [&[u8]; 10] = [
    b"LPKSHHRH",
    b"PK\x03\x04",
    b"\x7FELF",
    b"SQLite format 3\0",
    b"PAR1\x15",
    b"%PDF-1.",
    b"\x89PNG",
    b"7z\xBC\xAF\x27\x1C",
    b"ElfFile\0",
    b"ARROW1\0",
];

fn is_odd(byte: u8) -> bool {
    matches!(byte, 0x01..=0x06 | 0x0E..=0x1A | 0x1C..=0x1F)
}

/// `sample` is the start of a file's text, after any hole.
pub(super) fn is_binary(sample: &[u8]) -> bool {
    if MAGIC.iter().any(|magic| sample.starts_with(magic)) {
        return true;
    }
    let sample = &sample[sample.iter().take_while(|&&byte| byte == 0).count()..];
    let first_line = memchr::memchr(b'\n', sample).map_or(&[][..], |len| &sample[..len]);
    let is_clean = str::from_utf8(first_line).is_ok() && !first_line.iter().any(|&byte| byte == 0 || is_odd(byte));
    if is_clean && first_line.len() >= CONVINCING_LINE {
        return false;
    }
    // Fixed-size fields are padded with NULs. A hole in a log is at the start of a line.
    let paddings = sample.windows(3).filter(|bytes| matches!(bytes, [1..=9 | 11.., 0, 0])).count();
    let is_utf16 = sample.len() >= 16 && sample.chunks_exact(2).take(8).all(|pair| pair[0] == 0 || pair[1] == 0);
    // A log uses one or two control characters as separators, and binary data uses them all.
    let (controls, kinds) = sample
        .iter()
        .filter(|&&byte| is_odd(byte))
        .fold((0, 0u32), |(count, kinds), &byte| (count + 1, kinds | 1 << byte));
    let is_unbroken_by_lines = paddings > 0 && first_line.is_empty();
    let oddities = paddings + if kinds.count_ones() > 3 || is_unbroken_by_lines { controls } else { 0 };
    is_utf16 || (oddities > 1 && oddities * BYTES_PER_ODDITY > sample.iter().filter(|&&byte| byte != 0).count())
}

#[cfg(test)]
mod tests {
    use super::is_binary;

    fn padded(fields: &[(&[u8], usize)]) -> Vec<u8> {
        fields.iter().flat_map(|(field, len)| field.iter().copied().chain(std::iter::repeat(0)).take(*len)).collect()
    }

    #[test]
    fn fixed_size_records_and_random_bytes_are_binary() {
        let host = b"a-rather-long-name-of-a-host.internal.example.com";
        let login = padded(&[
            (b"\x07", 4),
            (b"\x39\x30", 4),
            (b"pts/0", 32),
            (b"ts/0root", 36),
            (host, 264),
            (b"\x91\x5C\x56\x69", 44),
        ]);
        let mut random = fastrand::Rng::with_seed(1);
        for sample in [login.clone(), login.repeat(20), padded(&[(b"\x11\x22\x33\x66pts/0", 8192)])] {
            assert!(is_binary(&sample), "{}", sample[..40].escape_ascii());
        }
        for _ in 0..1000 {
            assert!(is_binary(&std::iter::repeat_with(|| random.u8(..)).take(8192).collect::<Vec<_>>()));
        }
    }

    #[test]
    fn odd_logs_are_text() {
        let samples: [&[u8]; 7] = [
            b"",
            b"a\n\0\0\0\0b\n\0\0\0c\n",
            b"torn by a cra\0\0\0\0\0\0\0\0next\n",
            b"8=FIX.4.2\x019=65\x0135=A\x0149=S\x0156=C\x01\n",
            b"{\"a\":1}\0{\"a\":2}\0{\"a\":3}\0",
            b"caf\xE9 \xFF\xFE\n",
            b"\x1b[31mred\x1b[0m\x07\r\n",
        ];
        for sample in samples {
            assert!(!is_binary(sample), "{}", sample.escape_ascii());
        }
    }
}
