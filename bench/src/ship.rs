//! Races of agents. The agent has the first core, and the feeding and receiving have the others.

use crate::agents::{Contender, Values};
use crate::process::{Cores, Running, find, on_cores};
use crate::race::Log;
use crate::races::Feed;
use crate::receiver::{Counter, IdSet, seqs};
use crate::results::Measurement;
use crate::rising::{self, PODS, path_of_pod};
use anyhow::{Context, Result, ensure};
use rustix::process::Signal;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(20);
const POLL: Duration = Duration::from_millis(5);
const SETTLING: Duration = Duration::from_secs(1);
/// Long enough to hold work that is done every few seconds.
const SILENCE: Duration = Duration::from_secs(10);
const LINES_PER_WRITE: usize = 10;
const STEADY_FILES: usize = 100;

/// Reads a file as it appears and grows, until its owner is gone.
struct Tail {
    path: PathBuf,
    file: Option<File>,
    owner: Arc<()>,
}

impl Read for Tail {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        loop {
            let is_last = Arc::strong_count(&self.owner) == 1;
            self.file = self.file.take().or_else(|| File::open(&self.path).ok());
            match self.file.as_mut().map_or(Ok(0), |file| file.read(into))? {
                0 if !is_last => sleep(POLL),
                count => return Ok(count),
            }
        }
    }
}

fn lines(log: &Log) -> Result<impl Iterator<Item = Vec<u8>> + use<>> {
    let lines = BufReader::with_capacity(1 << 20, File::open(&log.path)?).split(b'\n').map_while(Result::ok);
    Ok(lines.map(|line| [&line[..], b"\n"].concat()))
}

fn wanted(log: &Log, feed: Feed) -> Result<IdSet> {
    if feed != Feed::FilteredBacklog {
        return Ok((0..log.lines).collect());
    }
    let errors = lines(log)?.filter(|line| memchr::memmem::find(line, br#""level":"ERROR""#).is_some());
    Ok(errors.filter_map(|line| seqs(&line).next()?).collect())
}

/// Writes the lines to each place in turn.
fn deal(lines: impl Iterator<Item = Vec<u8>>, places: &mut [impl Write], per_write: usize) -> io::Result<()> {
    let (mut lines, mut turns) = (lines.peekable(), (0..places.len()).cycle());
    while let Some((_, turn)) = lines.peek().zip(turns.next()) {
        places[turn].write_all(&lines.by_ref().take(per_write).collect::<Vec<_>>().concat())?;
    }
    Ok(())
}

fn connect(port: u16, since: Instant) -> Result<TcpStream> {
    loop {
        match TcpStream::connect((Ipv4Addr::LOCALHOST, port)) {
            Err(_) if since.elapsed() < PATIENCE => sleep(POLL),
            stream => return stream.context("it does not listen"),
        }
    }
}

/// Writes each line by itself, to each file in turn. Gives the 99th percentile of their delays, in milliseconds.
fn trickle(lines: impl Iterator<Item = Vec<u8>>, files: &[File], per_second: u32, counter: &Counter) -> Result<f64> {
    sleep(SETTLING);
    counter.tally().arrivals = Some(Vec::new());
    let (mut written, started) = (Vec::new(), Instant::now());
    for ((line, mut file), number) in lines.zip(files.iter().cycle()).zip(0..) {
        sleep((Duration::from_secs(number) / per_second).saturating_sub(started.elapsed()));
        written.push(Instant::now());
        file.write_all(&line)?;
    }
    counter.wait_for((written.len() + files.len()) as u64, PATIENCE);
    let arrivals = counter.tally().arrivals.take().unwrap_or_default();
    let delay = |&(seq, at): &(u64, Instant)| Some(at - *written.get((seq as usize).checked_sub(files.len())?)?);
    let mut delays: Vec<Duration> = arrivals.iter().filter_map(delay).collect();
    delays.sort_unstable();
    Ok(1000.0 * delays.get(delays.len() * 99 / 100).context("nothing came")?.as_secs_f64())
}

fn send_requests(log: &Log, output: &str, port: u16) -> Result<()> {
    let mut sender = Command::new(find("lograil").context("lograil is not built")?);
    sender.arg(&log.path).args(["--no-follow", "--compress=none", &format!("--to={output}=http://127.0.0.1:{port}")]);
    ensure!(sender.stderr(Stdio::null()).status()?.success(), "its requests were not taken");
    Ok(())
}

pub(crate) fn measure(contender: &Contender, log: &Log, feed: Feed) -> Result<Measurement> {
    let scratch = tempfile::tempdir()?;
    let messages = || fs::read_to_string(scratch.path().join("messages")).unwrap_or_default();
    run(contender, log, feed, scratch.path()).inspect_err(|_| eprint!("{}", messages()))
}

fn run(contender: &Contender, log: &Log, feed: Feed, scratch: &Path) -> Result<Measurement> {
    let (counter, mut wanted, mut lines, owner) = (Counter::default(), wanted(log, feed)?, lines(log)?, Arc::new(()));
    let [server, grpc, tcp] = on_cores(Cores::Others, || {
        anyhow::Ok([counter.listen(0)?, counter.listen_for_grpc()?, counter.listen_for_lines()?])
    })??;
    let (listen_port, at) =
        (TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port(), |name: &str| scratch.join(name));
    let file_count = match feed {
        Feed::GrowingFiles(count) => count,
        Feed::Steady => STEADY_FILES,
        Feed::Rising => PODS,
        Feed::Trickle | Feed::Silence => 1,
        Feed::Backlog | Feed::FilteredBacklog | Feed::Connections(_) | Feed::Requests(_) => 0,
    };
    fs::create_dir(at("state"))?;
    let create = |number| {
        let path = if feed == Feed::Rising { path_of_pod(scratch, number) } else { at(&format!("logs/{number}.log")) };
        path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| File::create(path))
    };
    let mut files = (0..file_count).map(create).collect::<io::Result<Vec<_>>>()?;
    let glob = at(if feed == Feed::Rising { "pods/*/*/*.log" } else { "logs/*.log" });
    // Each file's first line shows when the agent has found it.
    deal(lines.by_ref().take(file_count), &mut files, 1)?;
    let shown = |path: PathBuf| path.display().to_string();
    let values: Values = [
        ("log", shown(if files.is_empty() { log.path.clone() } else { at("logs/0.log") })),
        ("logs", shown(if files.is_empty() { log.path.clone() } else { glob })),
        ("port", server.address.port().to_string()),
        ("grpc_port", grpc.address.port().to_string()),
        ("tcp_port", tcp.address.port().to_string()),
        ("listen_port", listen_port.to_string()),
        ("file", shown(at("out.jsonl"))),
        ("state", shown(at("state"))),
        ("config", shown(at("config.yaml"))),
    ]
    .map(|(name, value)| (name.to_owned(), value))
    .into();
    fs::write(at("config.yaml"), contender.filled("config", &values))?;
    let mut command = contender.command(&values)?;
    command.stdout(Stdio::piped()).stderr(File::create(at("messages"))?);

    let (started, mut measurement) = (Instant::now(), Measurement::default());
    let mut agent = on_cores(Cores::First, || Running::start(&mut command))??;
    let written: [Box<dyn Read + Send>; 2] =
        [Box::new(agent.stdout()?), Box::new(Tail { path: at("out.jsonl"), file: None, owner: owner.clone() })];
    let readers = on_cores(Cores::Others, || {
        written.map(|text| (text, counter.clone())).map(|(text, counter)| spawn(move || counter.count_lines(text)))
    })?;
    ensure!(counter.wait_for(wanted.len().min(file_count as u64), PATIENCE), "it did not read the files");
    let mut connections = Vec::new();
    on_cores(Cores::Others, || {
        match feed {
            Feed::Backlog | Feed::FilteredBacklog => {}
            Feed::GrowingFiles(_) => deal(lines, &mut files, LINES_PER_WRITE)?,
            Feed::Trickle => measurement.p99_ms = Some(trickle(lines, &files, 1000, &counter)?),
            Feed::Steady => measurement.p99_ms = Some(trickle(lines, &files, 10_000, &counter)?),
            Feed::Rising => {
                let (held, written) = rising::run(scratch, files, &lines.collect::<Vec<_>>(), &counter)?;
                (measurement.held_rate, wanted) = (Some(held), (0..written).collect());
            }
            Feed::Requests(output) => {
                connect(listen_port, started).and_then(|_| send_requests(log, output, listen_port))?
            }
            Feed::Silence => {
                sleep(SETTLING);
                let before = agent.cpu_so_far()?;
                sleep(SILENCE);
                measurement.idle_percent =
                    Some(100.0 * agent.cpu_so_far()?.saturating_sub(before).div_duration_f64(SILENCE));
                deal(lines, &mut files, 1)?;
            }
            Feed::Connections(count) => {
                connections = (0..count).map(|_| connect(listen_port, started)).collect::<Result<_>>()?;
                match &mut connections[..] {
                    [only] => _ = io::copy(&mut File::open(&log.path)?, only)?,
                    all => deal(lines, all, LINES_PER_WRITE)?,
                }
            }
        }
        anyhow::Ok(())
    })??;
    let is_complete = counter.wait_for(wanted.len(), PATIENCE);
    (measurement.wall, measurement.peak_kib) = (started.elapsed().as_secs_f64(), agent.peak_kib());
    drop(connections);
    agent.signal(if is_complete { Signal::TERM } else { Signal::KILL })?;
    measurement.cpu = agent.finish()?.1.as_secs_f64();
    drop(owner);
    readers.into_iter().try_for_each(|reader| reader.join().expect("counting does not panic"))?;
    let tally = counter.tally();
    let (records, distinct, count) = (tally.records, tally.distinct, wanted.len());
    ensure!(
        tally.ids == wanted && records == count,
        "it delivered {records} records, {distinct} distinct, for {count}"
    );
    Ok(Measurement {
        records,
        wire_bytes: Some(tally.wire_bytes),
        requests: Some(tally.requests).filter(|&count| count > 0),
        ..measurement
    })
}
