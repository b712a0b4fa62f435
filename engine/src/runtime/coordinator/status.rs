//! Where each output stands in each source, for a report.

use super::Coordinator;
use crate::base::report::{FileReport, OutputReport, Report};
use crate::runtime::catalog::followed;
use crate::runtime::mailbox::Detail;
use std::collections::BTreeMap;
use std::path::Path;

impl Coordinator {
    /// Adds its outputs and files.
    pub(in crate::runtime) fn describe(&self, detail: Detail, report: &mut Report) {
        for lanes in &self.outputs {
            let counts = lanes.output().report(&self.plan.name);
            report.outputs.push(OutputReport { bytes_behind: lanes.bytes_behind(), ..counts });
        }
        report.readable_files += self.catalog.readable_files();
        report.unreadable_files += self.catalog.troubles().len() as u64;
        if detail == Detail::EachFile {
            self.describe_files(&mut report.files);
        }
    }

    fn describe_files(&self, files: &mut Vec<FileReport>) {
        let troubles = self.catalog.troubles().iter();
        let mut troubles: BTreeMap<&Path, String> =
            troubles.map(|(path, trouble)| (&**path, trouble.reason.clone())).collect();
        for (source, view) in self.catalog.sources() {
            for generation in followed(view) {
                let positions = self
                    .outputs
                    .iter()
                    .filter_map(|lanes| Some((lanes.output().plan.name.clone(), lanes.position(source, generation)?)));
                files.push(FileReport {
                    pipeline: self.plan.name.clone(),
                    path: generation.path.to_path_buf(),
                    size: generation.size(),
                    positions: positions.collect(),
                    last_error: troubles.remove(&*generation.path),
                });
            }
        }
        files.extend(troubles.into_iter().map(|(path, error)| FileReport {
            pipeline: self.plan.name.clone(),
            path: path.to_owned(),
            size: 0,
            positions: Vec::new(),
            last_error: Some(error),
        }));
    }
}
