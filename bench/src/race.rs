//! Running the races in interleaved rounds, and refusing any result that is wrong.

use crate::contenders::{Contender, Goal, RACES, Race};
use crate::process::{Running, find, on_cores};
use crate::receiver::{Counter, IdSet};
use anyhow::{Context, Result, ensure};
use lograil_bench::workload::Workload;
use rustix::process::Signal;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hasher};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Default)]
struct Measurement {
    records: u64,
    cpu: f64,
    wall: f64,
    peak_kib: Option<u64>,
    wire_bytes: Option<u64>,
}

/// Runs the races with these names, or all of them, and prints a Markdown table.
pub(crate) fn run(names: &[String], lines: u64, rounds: usize) -> Result<()> {
    ensure!(rounds > 0, "--rounds must be at least 1");
    for name in names {
        ensure!(RACES.iter().any(|race| race.name == name), "there is no race {name}");
    }
    let directory = tempfile::tempdir()?;
    println!(
        "| Race | Program | Records | CPU s | Wall s | Peak MiB | Wire MiB | CPU ratio | Wall ratio |\n|---|---|---|---|---|---|---|---|---|"
    );
    for race in RACES.iter().filter(|race| names.is_empty() || names.iter().any(|name| name == race.name)) {
        let log = directory.path().join(race.workload.name()).with_extension("log");
        if !log.exists() {
            let file = File::create(&log)?;
            race.workload.write(&file, lines, 1)?;
            // Writing it back later would disturb the measurements.
            file.sync_all()?;
        }
        let (present, absent): (Vec<_>, Vec<_>) =
            race.contenders.iter().partition(|contender| find(contender.command[0]).is_some());
        absent.iter().for_each(|contender| eprintln!("{}: {} is not on PATH", race.name, contender.command[0]));
        let printed = verify_printing(race, &present, &log, lines)?;
        let mut results: Vec<Vec<Measurement>> = present.iter().map(|_| Vec::new()).collect();
        for _ in 0..rounds {
            for (contender, results) in present.iter().zip(&mut results) {
                let measurement = match race.goal {
                    Goal::Ship { compression } => ship(race, contender, &log, compression, lines),
                    Goal::ShipAndEnd => ship(race, contender, &log, "none", lines),
                    _ => print(contender, &log, Stdio::null())
                        .map(|measurement| Measurement { records: printed, ..measurement }),
                };
                results.push(measurement.with_context(|| format!("{} in {}", contender.name, race.name))?);
            }
        }
        report(race, &present, &results);
    }
    Ok(())
}

fn report(race: &Race, contenders: &[&Contender], results: &[Vec<Measurement>]) {
    let median = |results: &[Measurement], value: fn(&Measurement) -> f64| {
        let mut values: Vec<f64> = results.iter().map(value).collect();
        values.sort_by(f64::total_cmp);
        values[values.len() / 2]
    };
    let times = |results: &[Measurement]| (median(results, |result| result.cpu), median(results, |result| result.wall));
    for (contender, own) in contenders.iter().zip(results) {
        let ((cpu, wall), (first_cpu, first_wall)) = (times(own), times(&results[0]));
        let mebibytes = |kib: Option<u64>| kib.map_or(String::new(), |kib| format!("{:.1}", kib as f64 / 1024.0));
        let peak = mebibytes(own.iter().filter_map(|result| result.peak_kib).max());
        let wire = mebibytes(own[0].wire_bytes.map(|bytes| bytes >> 10));
        let (name, records, cpu_ratio, wall_ratio) =
            (contender.name, own[0].records, cpu / first_cpu, wall / first_wall);
        println!(
            "| {} | {name} | {records} | {cpu:.3} | {wall:.3} | {peak} | {wire} | {cpu_ratio:.2} | {wall_ratio:.2} |",
            race.name
        );
    }
}

fn command(contender: &Contender, fill: impl Fn(&str) -> String) -> Result<Command> {
    let mut command = Command::new(find(contender.command[0]).context("not on PATH")?);
    command.args(contender.command[1..].iter().map(|argument| fill(argument))).stdin(Stdio::null());
    Ok(command)
}

fn ship(race: &Race, contender: &Contender, log: &Path, compression: &str, lines: u64) -> Result<Measurement> {
    let (counter, scratch) = (Counter::default(), tempfile::tempdir()?);
    let [server, grpc, tcp] =
        on_cores(false, || anyhow::Ok([counter.listen(0)?, counter.listen_for_grpc()?, counter.listen_for_lines()?]))??;
    let file = scratch.path().join("out.jsonl");
    let (config, messages) = (scratch.path().join("config.yaml"), scratch.path().join("messages"));
    let values = [
        ("{log}", log.display().to_string()),
        ("{format}", if race.workload == Workload::Cri { "cri" } else { "json" }.to_owned()),
        ("{port}", server.address.port().to_string()),
        ("{grpc_port}", grpc.address.port().to_string()),
        ("{tcp_port}", tcp.address.port().to_string()),
        ("{file}", file.display().to_string()),
        ("{compression}", compression.to_owned()),
        ("{state}", scratch.path().join("state").display().to_string()),
        ("{config}", config.display().to_string()),
    ];
    let fill = |text: &str| values.iter().fold(text.to_owned(), |text, (name, value)| text.replace(name, value));
    fs::write(&config, fill(contender.config))?;
    let mut command = command(contender, fill)?;
    command.stdout(Stdio::null()).stderr(File::create(&messages)?);

    let started = Instant::now();
    let agent = on_cores(true, || Running::start(&mut command))??;
    let (mut wall, mut peak_kib) = (None, None);
    if matches!(race.goal, Goal::Ship { .. }) {
        let is_complete = counter.wait_for(lines, PATIENCE);
        (wall, peak_kib) = (Some(started.elapsed()), agent.peak_kib());
        agent.signal(if is_complete { Signal::TERM } else { Signal::KILL })?;
    }
    let cpu = agent.finish()?.1.as_secs_f64();
    let wall = wall.unwrap_or_else(|| started.elapsed()).as_secs_f64();
    File::open(file).map_or(Ok(()), |file| counter.count_lines(file))?;
    let is_complete = counter.wait_for(lines, PATIENCE);
    let tally = counter.tally();
    let (records, distinct) = (tally.records, tally.distinct);
    ensure!(
        is_complete && records == lines,
        "delivered {records} records, {distinct} distinct, of {lines}\n{}",
        fs::read_to_string(messages)?
    );
    Ok(Measurement { records, cpu, wall, peak_kib, wire_bytes: Some(tally.wire_bytes) })
}

fn print(contender: &Contender, log: &Path, stdout: Stdio) -> Result<Measurement> {
    let mut command = command(contender, |text| text.replace("{log}", &log.to_string_lossy()))?;
    let started = Instant::now();
    let (succeeded, cpu) = Running::start(command.stdout(stdout))?.finish()?;
    ensure!(succeeded, "{} failed", contender.name);
    Ok(Measurement { cpu: cpu.as_secs_f64(), wall: started.elapsed().as_secs_f64(), ..Measurement::default() })
}

/// Runs each contender once, untimed, and checks what it prints. Gives the number of records.
fn verify_printing(race: &Race, contenders: &[&Contender], log: &Path, lines: u64) -> Result<u64> {
    let mut answers = Vec::new();
    for (index, contender) in
        contenders.iter().enumerate().filter(|_| !matches!(race.goal, Goal::Ship { .. } | Goal::ShipAndEnd))
    {
        let output = tempfile::NamedTempFile::new()?;
        print(contender, log, output.reopen()?.into())?;
        let printed = BufReader::new(&output).lines().map_while(Result::ok);
        let (mut hasher, mut ids) = (DefaultHasher::new(), IdSet::default());
        let hash = |line: &String| hasher.write(line.as_bytes());
        let count = match race.goal {
            Goal::SameBytes { headers } => printed.skip(headers.get(index).copied().unwrap_or(0)).inspect(hash).count(),
            Goal::SameTable => printed.map(|row| with_rounded_fractions(&row)).inspect(hash).skip(1).count(),
            _ => {
                let count =
                    printed.filter_map(|line| printed_seq(&line)).filter(|&seq| seq < lines && ids.insert(seq)).count();
                ensure!(
                    count as u64 == lines,
                    "{} printed {count} of {lines} records in {}",
                    contender.name,
                    race.name
                );
                count
            }
        } as u64;
        answers.push((count, hasher.finish()));
        ensure!(
            answers[index] == answers[0],
            "{} and {} disagree in {}",
            contenders[0].name,
            contender.name,
            race.name
        );
    }
    Ok(answers.first().map_or(lines, |(count, _)| *count))
}

/// A sum of floats depends on the order of its terms.
fn with_rounded_fractions(row: &str) -> String {
    let round = |cell: &str| cell.parse().map_or_else(|_| cell.to_owned(), |number: f64| format!("{number:.6}"));
    row.split(',').map(round).collect::<Vec<_>>().join(",")
}

/// The number in `seq=12`, whatever colours are around its parts.
fn printed_seq(line: &str) -> Option<u64> {
    let uncolored: String =
        format!("m{line}").split('\x1b').filter_map(|piece| Some(piece.split_once('m')?.1)).collect();
    uncolored.split_once(" seq=")?.1.split(' ').next()?.parse().ok()
}
