//! Where each output stands in each source, for a report.

use super::Coordinator;
use crate::base::report::{FileReport, OutputReport, Report};
use crate::runtime::lanes::lane::Lane;

impl Coordinator {
    /// Adds its outputs and files.
    pub(in crate::runtime) fn describe(&self, report: &mut Report) {
        let (pipeline, tracker) = (&self.plan.name, &self.tracker);
        let mut behind: Vec<u64> =
            self.outputs.iter().map(|lanes| lanes.lanes().map(Lane::spooled_bytes_behind).sum()).collect();
        let mut troubles = tracker.troubles().clone();
        let generations = tracker.all_generations();
        for generation in generations.filter(|generation| generation.is_reachable() && !generation.ignored) {
            let size = generation.size();
            let positions = self.outputs.iter().zip(&mut behind).filter_map(|(lanes, behind)| {
                let (position, missing) = lanes.lane(generation.source)?.standing(generation.id, size);
                *behind += missing;
                Some((lanes.output().plan.name.clone(), position))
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
            report.outputs.push(OutputReport { bytes_behind, ..lanes.output().report(pipeline) });
        }
    }
}
