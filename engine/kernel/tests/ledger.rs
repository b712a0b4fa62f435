//! Every small history of the ledger, against a direct statement of what it must do.

use lograil_kernel::ledger::{Bookmark, Entry, GenerationId, Ledger, Position};
use lograil_kernel::ranges::Ranges;

const GENERATIONS: [GenerationId; 2] = [GenerationId(1), GenerationId(2)];
const CHUNKS: usize = 4;

struct History {
    ledger: Ledger,
    chunks: Vec<Entry>,
    acknowledged: Vec<bool>,
}

impl History {
    fn check(&self) {
        let prefix = &self.chunks[..self.acknowledged.iter().take_while(|&&acknowledged| acknowledged).count()];
        assert_eq!(self.ledger.is_settled(), prefix.len() == self.chunks.len());
        for generation in GENERATIONS {
            let read_to =
                prefix.iter().filter(|chunk| chunk.generation == generation).map(|chunk| chunk.range.end).max();
            let holds =
                prefix.last().into_iter().flat_map(|chunk| &chunk.holds).filter(|hold| hold.generation == generation);
            let position = holds.map(|hold| hold.offset).fold(read_to.unwrap_or(0), u64::min);

            let answers = self.chunks.iter().zip(&self.acknowledged);
            let trusted = answers.take_while(|&(chunk, &acknowledged)| acknowledged || !chunk.range.is_empty());
            let delivered = trusted.filter(|&(chunk, &acknowledged)| acknowledged && chunk.generation == generation);
            let delivered: Ranges =
                delivered.map(|(chunk, _)| chunk.range.start.max(position)..chunk.range.end).collect();
            assert_eq!(
                self.ledger.bookmark(generation),
                Some(Bookmark { position, delivered, ..Bookmark::default() }),
                "{:?} {:?}",
                self.chunks,
                self.acknowledged
            );
        }
    }

    /// Each chunk that could come next: from either generation, finishing or starting a record or not, or a flush.
    fn next_chunks(&self) -> Vec<Entry> {
        let (ticket, open) =
            (self.chunks.len() as u64, self.chunks.last().map_or(Vec::new(), |chunk| chunk.holds.clone()));
        let mut chunks = Vec::new();
        for generation in GENERATIONS {
            let start =
                self.chunks.iter().rfind(|chunk| chunk.generation == generation).map_or(0, |chunk| chunk.range.end);
            let begun = Position { generation, offset: start + 1 };
            for holds in [Vec::new(), vec![begun], [open.clone(), vec![begun]].concat()] {
                chunks.push(Entry { ticket, generation, range: start..start + 2, holds });
            }
            chunks.extend((!open.is_empty()).then(|| Entry {
                ticket,
                generation,
                range: start..start,
                holds: Vec::new(),
            }));
        }
        chunks
    }

    /// Gives the number of states that were checked.
    fn explore(&self) -> u64 {
        self.check();
        let copy = || Self {
            ledger: self.ledger.clone(),
            chunks: self.chunks.clone(),
            acknowledged: self.acknowledged.clone(),
        };
        let mut states = 1;
        for chunk in self.next_chunks().into_iter().filter(|_| self.chunks.len() < CHUNKS) {
            let mut next = copy();
            next.ledger.record(chunk.clone());
            next.chunks.push(chunk);
            next.acknowledged.push(false);
            states += next.explore();
        }
        for ticket in (0..self.chunks.len()).filter(|&ticket| !self.acknowledged[ticket]) {
            let mut next = copy();
            // A repeated reply changes nothing.
            next.ledger.acknowledge(ticket as u64);
            next.ledger.acknowledge(ticket as u64);
            next.acknowledged[ticket] = true;
            states += next.explore();
        }
        states
    }
}

#[test]
fn the_position_passes_only_the_acknowledged_prefix_and_never_an_unfinished_record() {
    let mut ledger = Ledger::default();
    GENERATIONS.into_iter().for_each(|generation| ledger.open(generation, Bookmark::at(0)));
    assert!(History { ledger, chunks: Vec::new(), acknowledged: Vec::new() }.explore() > 500_000);
}

#[test]
fn ranges_behave_as_a_set_of_offsets() {
    let all: Vec<_> = (0..7u64).flat_map(|start| (start..7).map(move |end| start..end)).collect();
    for picks in 0..all.len().pow(3) {
        let picked = [picks % all.len(), picks / all.len() % all.len(), picks / all.len() / all.len()]
            .map(|index| all[index].clone());
        let set: Ranges = picked.iter().cloned().collect();
        let contains = |offset: u64| picked.iter().any(|range| range.contains(&offset));
        for offset in 0..8 {
            let change = (offset..8).find(|&later| contains(later) != contains(offset)).unwrap_or(u64::MAX);
            assert_eq!(set.run_at(offset), (contains(offset), change));
            assert_eq!(set.count_missing(offset..8), (offset..8).filter(|&later| !contains(later)).count() as u64);
        }
    }
}
