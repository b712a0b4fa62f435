//! Appending to a file that an earlier run has written, or has left torn.

use crate::support::{Scratch, gzip, numbered, zstd};

#[test]
fn a_compressed_file_is_cut_back_to_its_last_whole_member() {
    let codecs = [("gzip", gzip as fn(String) -> Vec<u8>), ("zstd", zstd)];
    for (name, compress) in codecs {
        let (whole, torn) = (compress(numbered(0..5000)), compress(numbered(5000..9000)));
        for tail in [&torn[..0], &torn[..1], &torn[..torn.len() / 2], &torn[..torn.len() - 1], &[0; 5000]] {
            for (before, first) in [(&whole[..], 0), (&[], 5000)] {
                let scratch = Scratch::new();
                scratch.write("out", [before, tail].concat());
                scratch.write("a.log", numbered(5000..9000));
                scratch.shell(&format!("lograil --no-follow a.log -o raw --to file=out --compress {name}"));
                assert!(scratch.shell(&format!("{name} -dc < out")) == numbered(first..9000), "{name} {}", tail.len());
            }
        }
    }
}

#[test]
fn a_file_that_holds_something_else_is_not_cut() {
    let scratch = Scratch::new();
    scratch.write("out", "precious\n");
    scratch.run("echo a | lograil --to file=out --compress gzip --retry-for 1ms").ends_with(74, "whole gzip data");
    assert_eq!(scratch.read("out"), "precious\n");
}

#[test]
fn a_csv_file_keeps_its_columns() {
    let write = |scratch: &Scratch, record: &str, flags: &str| {
        scratch.run(&format!("echo '{record}' | lograil -o csv --to file=out {flags}"))
    };
    for (flags, show) in [("", "cat out"), ("--compress gzip", "zcat < out")] {
        let scratch = Scratch::new();
        write(&scratch, r#"{"level":"info","msg":"a","=x":1}"#, flags).success();
        write(&scratch, r#"{"error":"boom","=x":2,"msg":"b"}"#, flags).success();
        write(&scratch, "msg=c n=3", &format!("{flags} --sql 'SELECT n, msg FROM logs'")).success();
        let expected =
            "level,msg,'=x,_extra\ninfo,a,1,\n,b,2,\"{\"\"error\"\":\"\"boom\"\"}\"\n,c,,\"{\"\"n\"\":3}\"\n";
        assert_eq!(scratch.shell(show), expected);
    }

    // As a spreadsheet saves it, and then torn in a quoted cell.
    let (scratch, saved) = (Scratch::new(), "\u{FEFF}\"b\",a\r\n1,\"to");
    scratch.write("out", saved);
    write(&scratch, "x y", r"-e '(?P<a>\w) (?P<b>\w)'").success();
    assert_eq!(scratch.read("out"), format!("{saved}\"\ny,x\n"));
    write(&scratch, "a=1 c=2", "--sql 'SELECT a, c FROM logs'").ends_with(64, "its header has no column c");
    write(&scratch, "a=1 c=2", "").ends_with(64, "its header has no column _extra");
}
