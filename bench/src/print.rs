//! Races of programs that print an answer and end.

use crate::agents::{Contender, Values};
use crate::process::{Cores, Running, on_cores};
use crate::race::Log;
use crate::races::Answer;
use crate::receiver::{IdSet, seqs};
use crate::results::Measurement;
use anyhow::{Result, ensure};
use serde_json::Value;
use std::hash::{DefaultHasher, Hasher};
use std::io::{BufRead, BufReader, Read};
use std::process::Stdio;
use std::time::Instant;

const ZSTD_MAGIC: &[u8] = b"\x28\xB5\x2F\xFD";

fn values(log: &Log) -> Values {
    let hundred = |flag| {
        (0..100).map(|number| format!("{flag} 'for key {}\"'", 10_007 + 797 * number)).collect::<Vec<_>>().join(" ")
    };
    let path = log.path.display().to_string();
    [("log", path), ("hundred_m", hundred("-m")), ("hundred_e", hundred("-e"))]
        .map(|(name, value)| (name.to_owned(), value))
        .into()
}

fn run(contender: &Contender, log: &Log, stdout: Stdio) -> Result<Measurement> {
    let mut command = contender.command(&values(log))?;
    let (mut start, started) = (|stdout| Running::start(command.stdout(stdout)), Instant::now());
    let running =
        if contender.get("cores") == "one" { on_cores(Cores::First, || start(stdout))? } else { start(stdout) };
    let (succeeded, cpu) = running?.finish()?;
    ensure!(succeeded, "it failed");
    Ok(Measurement { cpu: cpu.as_secs_f64(), wall: started.elapsed().as_secs_f64(), ..Measurement::default() })
}

pub(crate) fn measure(contender: &Contender, log: &Log, records: u64) -> Result<Measurement> {
    run(contender, log, Stdio::null()).map(|measurement| Measurement { records, ..measurement })
}

/// Runs it once, untimed, and checks what it prints against the first contender. Gives the number of records.
pub(crate) fn verify(contender: &Contender, log: &Log, answer: Answer, first: &mut Option<(u64, u64)>) -> Result<u64> {
    let output = tempfile::NamedTempFile::new()?;
    run(contender, log, output.reopen()?.into())?;
    let mut file = BufReader::new(&output);
    let text: Box<dyn Read> = if file.fill_buf()?.starts_with(ZSTD_MAGIC) {
        Box::new(zstd::Decoder::with_buffer(file)?)
    } else {
        Box::new(file)
    };
    let printed =
        BufReader::new(text).lines().map_while(Result::ok).skip(contender.get("header_lines").parse().unwrap_or(0));
    let (mut hasher, mut ids) = (DefaultHasher::new(), IdSet::default());
    let hash = |line: &String| hasher.write(line.as_bytes());
    let count = match answer {
        Answer::SameLines => printed.inspect(hash).count(),
        Answer::SameTable => printed.map(|row| with_rounded_fractions(&row)).inspect(hash).skip(1).count(),
        Answer::EveryLine => {
            let found = printed.filter_map(|line| seqs(uncolored(&line).as_bytes()).next()?);
            let count = found.filter(|&seq| seq < log.lines && ids.insert(seq)).count();
            ensure!(count as u64 == log.lines, "it printed {count} of {} records", log.lines);
            count
        }
        Answer::CountsEveryLine => {
            let counts: Vec<u64> =
                printed.filter_map(|row| serde_json::from_str::<Value>(&row).ok()?["count"].as_u64()).collect();
            ensure!(counts.iter().sum::<u64>() == log.lines, "its counts do not add up to {}", log.lines);
            counts.len()
        }
        Answer::DescribesSeq => {
            let wanted = ["seq".to_owned(), log.lines.to_string(), (log.lines - 1).to_string()];
            let has_all = |row: &String| wanted.iter().all(|word| row.split(',').any(|cell| cell == word));
            let count = printed.filter(has_all).count();
            ensure!(count == 1, "no row has {}", wanted.join(" and "));
            count
        }
    } as u64;
    let own = (count, hasher.finish());
    ensure!(*first.get_or_insert(own) == own, "its {count} lines differ from the first contender's");
    Ok(count)
}

/// A sum of floats depends on the order of its terms.
fn with_rounded_fractions(row: &str) -> String {
    let round = |cell: &str| cell.parse().map_or_else(|_| cell.to_owned(), |number: f64| format!("{number:.6}"));
    row.split(',').map(round).collect::<Vec<_>>().join(",")
}

fn uncolored(line: &str) -> String {
    format!("m{line}").split('\x1b').filter_map(|piece| Some(piece.split_once('m')?.1)).collect()
}
