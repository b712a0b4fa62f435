use crate::support::{Scratch, piped};
use lograil_bench::workload::Workload;

#[test]
fn a_big_file_comes_out_as_grep_gives_it_whatever_the_threads_and_memory() {
    let scratch = Scratch::new();
    Workload::App.write(scratch.appender("app.log"), 20_000, 1).unwrap();
    for (ours, greps) in [
        ("", "cat app.log"),
        ("-m ERROR", "grep ERROR app.log"),
        ("-m 'ERROR|WARN' -m cart -x healthz", "grep -E 'ERROR|WARN|cart' app.log | grep -v healthz"),
        ("-x INFO -x '[05]}$'", "grep -vE 'INFO|[05]}$' app.log"),
        ("-i -m 'PANIC.*go:'", "grep -i 'panic.*go:' app.log"),
        ("-m ERROR -C 3", "grep -C 3 ERROR app.log"),
        ("-m 'seq.:[0-9]*00,' -B 40 -A 1", "grep -B 40 -A 1 'seq.:[0-9]*00,' app.log"),
    ] {
        let expected = scratch.shell(greps);
        for resources in ["", "--threads 1", "--threads 5 --memory 64KiB"] {
            assert!(
                scratch.shell(&format!("lograil --no-follow app.log -o raw {ours} {resources}")) == expected,
                "{ours} {resources}"
            );
        }
        assert!(scratch.shell(&format!("cat app.log | lograil {ours}")) == expected, "{ours} from a pipe");
    }
}

#[test]
fn regexes_see_each_record_alone_and_cleaned() {
    // The first 1,000 lines are probed for container wrappers, and only later ones are searched as whole chunks.
    for filler in [0, 30_000] {
        let input =
            ["filler\n".repeat(filler).as_bytes(), b"a\nb\ncrlf\r\n\0\0hole\nbad \xFF\xF0\x9F byte\n\nlast"].concat();
        for (pattern, expected) in [
            (r"a\sb", ""),
            (r"(?s)a.b", ""),
            (r"a[^x]*b", "bad \u{FFFD}\u{FFFD} byte\n"),
            (r"f$", "crlf\n"),
            (r"\r", ""),
            (r"^hole", "hole\n"),
            (r"\Ab\z", "b\n"),
            (r"d .. b", "bad \u{FFFD}\u{FFFD} byte\n"),
            (r"\x{FFFD} ", "bad \u{FFFD}\u{FFFD} byte\n"),
            (r"^$", "\n"),
            (r"\blast\b", "last\n"),
        ] {
            assert_eq!(piped(&input, &format!("lograil -m '{pattern}'")).success(), expected, "{pattern}");
            let others = piped(&input, &format!("lograil -x '{pattern}' --stats"));
            assert_eq!(others.stat("filtered"), expected.lines().count() as u64, "{pattern}");
        }
    }
}

#[test]
fn files_are_read_one_after_another_and_every_record_is_counted() {
    let scratch = Scratch::new();
    scratch.write("b.log", "keep b\ndrop\n".repeat(50_000));
    scratch.write("a.log", "keep a");
    let ended = scratch.run("lograil --no-follow b.log a.log -m keep --stats");
    assert!(ended.success() == "b.log | keep b\n".repeat(50_000) + "a.log | keep a\n");
    assert_eq!(["read", "filtered", "delivered"].map(|name| ended.stat(name)), [100_001, 50_000, 50_001]);
}
