//! Running the races in interleaved rounds. A contender whose answer is wrong gets no figure.

use crate::agents::{self, Contender};
use crate::process::find;
use crate::races::{Feed, Job, RACES, Race};
use crate::results::{self, Measurement, Row};
use crate::{kafka, print, ship};
use anyhow::{Context, Result, ensure};
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

/// Of the races that take seconds whatever the speed.
const SLOW_ROUNDS: usize = 2;

pub(crate) struct Log {
    pub(crate) path: PathBuf,
    pub(crate) lines: u64,
}

impl Log {
    /// Makes the race's log, unless the directory has it.
    fn of(race: &Race, lines: u64, directory: &Path) -> Result<Self> {
        let lines = ((lines as f64 * race.scale) as u64).max(2);
        let path = directory.join(format!("{}-{lines}.log", race.workload.name()));
        if !path.exists() {
            let file = tempfile::NamedTempFile::new_in(directory)?;
            race.workload.write(&file, lines, 1)?;
            // Writing it back later would disturb the measurements.
            File::sync_all(&file.persist(&path)?)?;
        }
        Ok(Self { path, lines })
    }

    /// Brings it back into the page cache, which a slow peer's turn is long enough to lose it from.
    fn warm(&self) -> io::Result<u64> {
        io::copy(&mut File::open(&self.path)?, &mut io::sink())
    }
}

pub(crate) struct Meet<'a> {
    /// With none, every race is run.
    pub(crate) names: &'a [String],
    pub(crate) lines: u64,
    pub(crate) rounds: usize,
    pub(crate) agents: &'a Path,
    pub(crate) logs: &'a Path,
    pub(crate) out: &'a Path,
}

impl Meet<'_> {
    pub(crate) fn run(&self) -> Result<()> {
        ensure!(self.rounds > 0, "--rounds must be at least 1");
        for name in self.names {
            let known = RACES.iter().map(|race| race.name).collect::<Vec<_>>();
            ensure!(known.contains(&name.as_str()), "there is no race {name}; there are {}", known.join(", "));
        }
        for directory in [self.logs, self.out] {
            fs::create_dir_all(directory).with_context(|| format!("can't create {}", directory.display()))?;
        }
        let (contenders, mut absent, mut rows) = (agents::load(self.agents)?, BTreeSet::new(), Vec::new());
        print!("{}", results::TABLE_HEAD);
        for race in RACES.iter().filter(|race| self.names.is_empty() || self.names.iter().any(|name| name == race.name))
        {
            let entered = contenders.iter().filter(|contender| contender.race == race.name);
            let (present, missing): (Vec<_>, Vec<_>) =
                entered.partition(|contender| find(contender.program()).is_some());
            absent.extend(missing.iter().map(|contender| contender.program().to_owned()));
            let of_race = results::rows(race, self.run_race(race, &present)?);
            of_race.iter().for_each(|row| print!("{}", row.markdown()));
            rows.extend(of_race);
        }
        if !absent.is_empty() {
            println!("\nNot on PATH: {}", Vec::from_iter(absent.clone()).join(", "));
        }
        results::write(self.out, &rows, &absent)?;
        ensure!(!rows.iter().any(Row::is_failure_of_lograil), "lograil failed a race");
        Ok(())
    }

    fn run_race(&self, race: &Race, contenders: &[&Contender]) -> Result<Vec<(String, Result<Vec<Measurement>>)>> {
        let (log, mut first_answer) = (Log::of(race, self.lines, self.logs)?, None);
        let mut entrants = Vec::new();
        for contender in contenders {
            let untimed = match race.job {
                Job::Print(answer) => print::verify(contender, &log, answer, &mut first_answer),
                Job::Ship(_) | Job::Produce => Ok(Measurement::default()),
            };
            entrants.push((contender, untimed.map(|untimed| (untimed, Vec::new()))));
        }
        let is_slow = matches!(race.job, Job::Ship(Feed::Trickle | Feed::Silence | Feed::Rising));
        for _ in 0..if is_slow { self.rounds.min(SLOW_ROUNDS) } else { self.rounds } {
            for (contender, outcome) in &mut entrants {
                let Ok((untimed, measurements)) = outcome else { continue };
                log.warm()?;
                let measured = match race.job {
                    Job::Ship(feed) => ship::measure(contender, &log, feed),
                    Job::Print(_) => print::measure(contender, &log, *untimed),
                    Job::Produce => kafka::measure(contender, &log),
                };
                if let Err(error) = measured.map(|measurement| measurements.push(measurement)) {
                    *outcome = Err(error);
                }
            }
        }
        Ok(entrants.into_iter().map(|(contender, outcome)| (contender.name(), outcome.map(|(_, all)| all))).collect())
    }
}
