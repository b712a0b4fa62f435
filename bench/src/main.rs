//! Workloads, a counting receiver, races against other programs, measurements at scale, and a soak test.

mod agents;
mod instructions;
mod kafka;
mod print;
mod process;
mod race;
mod races;
mod receiver;
mod results;
mod rising;
mod scale;
mod ship;
mod soak;

use anyhow::{Context, Result, bail};
use lexopt::{Arg, ValueExt};
use lograil_bench::workload::Workload;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

const AGENTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/agents");
const USAGE: &str = "\
usage: lograil-bench workload app|wide|cri|access|syslog|escapes|many-keys|new-keys|sparse [--lines 1000000] [--seed 1]
       lograil-bench receive [--port 4318]
       lograil-bench race [NAME]... [--lines 1000000] [--rounds 5] [--agents bench/agents] [--out target/race] [--logs DIR]
       lograil-bench instructions [NAME]... [--lines 200000] [--baseline target/instructions.json]
       lograil-bench scale [files|churn|far|outputs|tier]...
           files, churn:  [--seconds 20]
           files:         [--files 10000,100000] [--layout flat|pods] [--new-files 30] [--busy-files 100] [--busy-rate 2000]
           churn:         [--pod-rate 500]
           far:           [--far-lines 1000000] [--delay-ms 100]
           outputs:       [--outputs 20] [--output-lines 200000] [--rounds 3]
       lograil-bench soak [--lines 10000000] [--rotations 200] [--kills 100] [--outages 20] [--seconds 100] [--seed 1]";

fn main() -> Result<()> {
    let (mut parser, mut words, mut options) = (lexopt::Parser::from_env(), Vec::new(), HashMap::new());
    while let Some(argument) = parser.next()? {
        match argument {
            Arg::Value(word) => words.push(word.string()?),
            Arg::Long(name) if name != "help" => drop(options.insert(name.to_owned(), parser.value()?.string()?)),
            _ => bail!(USAGE),
        }
    }
    let (command, rest) = words.split_first().context(USAGE)?;
    let usage = USAGE.split("lograil-bench ").find(|entry| entry.starts_with(&format!("{command} "))).context(USAGE)?;
    if options.keys().any(|name| !usage.contains(&format!("[--{name} "))) {
        bail!(USAGE);
    }
    let number = |name: &str, default: u64| {
        options.get(name).map_or(Ok(default), |text| text.parse()).context(format!("--{name}"))
    };
    let text = |name: &str, default: &'static str| options.get(name).map_or(default, String::as_str);
    let path = |name: &str, default: &'static str| Path::new(text(name, default));
    // A thousand files or connections are more than the usual limit.
    let descriptors = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: descriptors.maximum, ..descriptors })?;
    match (command.as_str(), rest) {
        ("workload", [name]) => {
            let workload = Workload::ALL.into_iter().find(|workload| workload.name() == name).context(USAGE)?;
            Ok(workload.write(std::io::stdout().lock(), number("lines", 1_000_000)?, number("seed", 1)?)?)
        }
        ("receive", []) => receive(number("port", 4318)?.try_into()?),
        ("race", names) => {
            let scratch = tempfile::tempdir()?;
            let (lines, rounds) = (number("lines", 1_000_000)?, number("rounds", 5)?.try_into()?);
            let logs = options.get("logs").map_or(scratch.path(), Path::new);
            race::Meet { names, lines, rounds, agents: path("agents", AGENTS), logs, out: path("out", "target/race") }
                .run()
        }
        ("instructions", names) => {
            instructions::run(names, number("lines", 200_000)?.max(1), path("baseline", "target/instructions.json"))
        }
        ("scale", names) => {
            let positive = |name: &str, default: u64| number(name, default).map(|value| value.max(1));
            let counts = text("files", "10000,100000").split(',').map(str::parse);
            let seconds = positive("seconds", 20)?;
            scale::Scale {
                files: scale::Files {
                    counts: counts.collect::<Result<_, _>>().context("--files")?,
                    layout: text("layout", "flat").parse()?,
                    new_files: positive("new-files", 30)?,
                    busy_files: positive("busy-files", 100)?,
                    busy_lines_per_second: positive("busy-rate", 2000)?,
                    seconds,
                },
                churn: scale::Churn { pods_per_second: positive("pod-rate", 500)?, seconds },
                far: scale::Far {
                    lines: positive("far-lines", 1_000_000)?,
                    delay: Duration::from_millis(number("delay-ms", 100)?),
                },
                outputs: scale::Outputs {
                    count: positive("outputs", 20)?.try_into()?,
                    lines: positive("output-lines", 200_000)?,
                    rounds: positive("rounds", 3)?,
                },
            }
            .run(names)
        }
        ("soak", []) => soak::Soak {
            lines: number("lines", 10_000_000)?.max(1),
            rotations: number("rotations", 200)?,
            kills: number("kills", 100)?,
            outages: number("outages", 20)?,
            seconds: number("seconds", 100)?,
            seed: number("seed", 1)?,
        }
        .run(),
        _ => bail!(USAGE),
    }
}

/// Prints the count each second in which it changed.
fn receive(port: u16) -> Result<()> {
    let counter = receiver::Counter::default();
    let server = counter.listen(port)?;
    println!("listening on http://{}", server.address);
    let mut shown = 0;
    loop {
        std::thread::sleep(Duration::from_secs(1));
        let tally = counter.tally();
        if std::mem::replace(&mut shown, tally.records) != tally.records {
            println!("{} records, {} distinct by seq, {} bytes", tally.records, tally.distinct, tally.wire_bytes);
        }
    }
}
