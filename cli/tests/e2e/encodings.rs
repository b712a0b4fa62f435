//! Text that is not UTF-8.

use crate::support::{Scratch, gzip, piped};

fn unmarked_utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(to_bytes).collect()
}

#[test]
fn a_named_encoding_is_read_from_files_archives_and_pipes_and_across_restarts() {
    let text = "user=ソ表 n=1\r\n";
    for (label, line, expected) in [
        ("windows-1252", b"user=M\xFCller\x80 n=1\r\n".to_vec(), "Müller€"),
        // The second byte of each of these is a backslash.
        ("Shift_JIS", b"user=\"\x83\x5C\x95\x5C\" n=1\r\n".to_vec(), "ソ表"),
        ("utf-16le", unmarked_utf16(text, u16::to_le_bytes), "ソ表"),
        ("utf-16be", unmarked_utf16(text, u16::to_be_bytes), "ソ表"),
        ("latin1", format!("\u{FEFF}{text}").into_bytes(), "ソ表"),
    ] {
        let (scratch, record) = (Scratch::new(), format!("{{\"user\":\"{expected}\",\"n\":1}}\n"));
        let flags = format!("--encoding {label} -m '{expected}' -o json");
        assert_eq!(piped(&line, &format!("lograil {flags}")).success(), record, "{label}");
        scratch.write("a.log.gz", gzip(&line));
        assert_eq!(scratch.shell(&format!("lograil --no-follow a.log.gz {flags}")), record, "{label}");
        for start in [0, if label == "latin1" { 3 } else { 0 }] {
            scratch.append("a.log", &line[start..]);
            let ended =
                scratch.run(&format!("lograil --no-follow a.log {flags} --state-dir state --to file=out --meta off"));
            assert_eq!((ended.status, &*ended.stderr), (Some(0), ""), "{label}");
        }
        assert_eq!(scratch.read("out"), record.repeat(2), "{label}");
    }
    piped("", "lograil --encoding klingon").ends_with(64, "--encoding: \"klingon\" names no encoding");
}

#[test]
fn with_no_encoding_named_one_message_names_the_flag_and_naming_it_later_loses_nothing() {
    let (scratch, ship) = (Scratch::new(), "lograil --no-follow a.log --state-dir state --to file=out -o raw");
    scratch.write("a.log", b"M\xFCller\n".repeat(50_000));
    assert_eq!(scratch.run("lograil --no-follow a.log -m ü").stderr.matches("--encoding").count(), 1);
    assert_eq!(scratch.run(ship).stderr.matches("--encoding").count(), 1);
    scratch.append("a.log", b"M\xF6ller\n");
    scratch.shell(&format!("{ship} --encoding windows-1252"));
    assert!(scratch.read("out") == "M\u{FFFD}ller\n".repeat(50_000) + "Möller\n");

    let scratch = Scratch::new();
    scratch.write("a.log", unmarked_utf16("a line of text\n", u16::to_le_bytes));
    assert_eq!(scratch.run(ship).stderr.matches("--encoding").count(), 1);
    scratch.shell(&format!("{ship} --encoding utf-16le"));
    assert_eq!(scratch.read("out"), "a line of text\n");
}
