//! Races of programs that print an answer and end.

use crate::agents::{Contender, Values};
use crate::process::{Cores, Running, on_cores};
use crate::race::Log;
use crate::races::Answer;
use crate::receiver::{IdSet, seqs};
use crate::results::Measurement;
use anyhow::{Result, ensure};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::RowAccessor;
use parquet::schema::types::Type;
use serde_json::Value;
use std::fs::File;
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

fn start(contender: &Contender, log: &Log, stdout: Stdio) -> Result<Running> {
    let mut command = contender.command(&values(log))?;
    let mut start = |stdout| Running::start(command.stdout(stdout));
    if contender.get("cores") == "one" { on_cores(Cores::First, || start(stdout))? } else { start(stdout) }
}

/// Adds the times to what [`verify`] has found.
pub(crate) fn measure(contender: &Contender, log: &Log, untimed: Measurement) -> Result<Measurement> {
    let started = Instant::now();
    let (succeeded, cpu) = start(contender, log, Stdio::null())?.finish()?;
    ensure!(succeeded, "it failed");
    Ok(Measurement { cpu: cpu.as_secs_f64(), wall: started.elapsed().as_secs_f64(), ..untimed })
}

/// Runs it once, untimed, and checks what it prints against the first contender. Gives its records and its memory.
pub(crate) fn verify(
    contender: &Contender,
    log: &Log,
    answer: Answer,
    first: &mut Option<(u64, u64)>,
) -> Result<Measurement> {
    let output = tempfile::NamedTempFile::new()?;
    let running = start(contender, log, output.reopen()?.into())?;
    let peak_kib = running.watch_peak();
    ensure!(running.finish()?.0, "it failed");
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
        Answer::ParquetRows => {
            let found = seqs_in_parquet(output.reopen()?)?;
            let count = found.iter().filter(|&&seq| seq < log.lines && ids.insert(seq)).count();
            ensure!([count, found.len()] == [log.lines as usize; 2], "it has {count} of {} records", log.lines);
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
    Ok(Measurement { records: count, peak_kib, ..Measurement::default() })
}

pub(crate) fn seqs_in_parquet(file: File) -> Result<Vec<u64>> {
    let reader = SerializedFileReader::new(file)?;
    let schema = reader.metadata().file_metadata().schema();
    let seq = schema.get_fields().iter().filter(|field| field.name() == "seq").cloned().collect();
    let rows = reader.get_row_iter(Some(Type::group_type_builder(schema.name()).with_fields(seq).build()?))?;
    rows.map(|row| Ok(row?.get_long(0)?.try_into()?)).collect()
}

/// A sum of floats depends on the order of its terms.
fn with_rounded_fractions(row: &str) -> String {
    let round = |cell: &str| cell.parse().map_or_else(|_| cell.to_owned(), |number: f64| format!("{number:.6}"));
    row.split(',').map(round).collect::<Vec<_>>().join(",")
}

fn uncolored(line: &str) -> String {
    format!("m{line}").split('\x1b').filter_map(|piece| Some(piece.split_once('m')?.1)).collect()
}
