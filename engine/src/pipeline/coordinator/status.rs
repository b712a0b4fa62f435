//! Where each output stands in each source, for a report.

use super::Coordinator;
use crate::pipeline::lane::Lane;
use crate::report::{FileReport, Report};

impl Coordinator {
    /// Adds its outputs and files.
    pub(crate) fn describe(&self, report: &mut Report) {
        let (pipeline, tracker) = (&self.plan.pipeline.name, &self.tracker);
        let mut behind: Vec<u64> =
            self.outputs.iter().map(|lanes| lanes.lanes.values().map(Lane::spooled_bytes_behind).sum()).collect();
        let mut troubles = tracker.troubled.clone();
        let generations = tracker.sources.values().flat_map(|source| tracker.generations_of(source));
        for generation in generations.filter(|generation| generation.is_reachable() && !generation.ignored) {
            let size = generation.size();
            let positions = self.outputs.iter().zip(&mut behind).filter_map(|(lanes, behind)| {
                let (position, missing) = lanes.lanes.get(&generation.source)?.standing(generation.id, size);
                *behind += missing;
                Some((lanes.output.name.clone(), position))
            });
            report.files.push(FileReport {
                pipeline: pipeline.clone(),
                path: generation.path.clone(),
                size,
                positions: positions.collect(),
                last_error: troubles.remove(&generation.path),
            });
        }
        report.files.extend(troubles.into_iter().map(|(path, error)| FileReport {
            pipeline: pipeline.clone(),
            path,
            size: 0,
            positions: Vec::new(),
            last_error: Some(error),
        }));
        for (lanes, bytes_behind) in self.outputs.iter().zip(behind) {
            report.outputs.push_mut(lanes.output.counters.report(pipeline, &lanes.output.name)).bytes_behind =
                bytes_behind;
        }
    }
}
