//! The query of each output: that of its pipeline, and then its own.

use super::Plan;
use crate::base::clock::nanoseconds;
use crate::base::error::Error;
use crate::config::{Output, Pipeline};
use crate::query::{OutputQuery, Pace, Query, QuerySettings};
use std::sync::Arc;

/// Gives an entry for each output. Outputs that ask for the same get the very same query.
pub(super) fn plan(
    plan: &Plan,
    pipeline: &Pipeline,
    outputs: &[Output],
    started: i64,
) -> Result<Vec<Option<Arc<Query>>>, Error> {
    let mut queries: Vec<Option<Arc<Query>>> = Vec::new();
    let mut is_any_asked_for = false;
    for (index, output) in outputs.iter().enumerate() {
        let is_alike = |other: &Output| (&other.conditions, &other.sql) == (&output.conditions, &output.sql);
        let is_asked_for = pipeline.sql.is_some()
            || output.sql.is_some()
            || !pipeline.conditions.is_empty()
            || !output.conditions.is_empty();
        is_any_asked_for |= is_asked_for;
        queries.push(match outputs[..index].iter().position(is_alike) {
            Some(earlier) => queries[earlier].clone(),
            None if is_asked_for => compile(plan, pipeline, output, started).map_err(|error| match error {
                Error::Invalid { setting: "output_conditions" | "output_sql", .. } => error.in_item(index),
                error => error,
            })?,
            None => None,
        });
    }
    let given = [
        ("tables", !pipeline.tables.is_empty()),
        ("geo", !pipeline.geo.is_empty()),
        ("lateness", pipeline.lateness != Pipeline::default().lateness),
    ];
    if let Some((setting, _)) = given.into_iter().find(|(_, is_given)| *is_given && !is_any_asked_for) {
        return Err(Error::invalid(setting, "there is no query to use it"));
    }
    // A query has read only the tables that it joins.
    for (_, path) in &pipeline.tables {
        path.metadata()
            .map_err(|error| Error::invalid("tables", format!("cannot read {}: {error}", path.display())))?;
    }
    Ok(queries)
}

/// The setting to blame if an output's query as a whole does not suit the run.
pub(super) fn setting_of(output: &Output) -> &'static str {
    if output.sql.is_some() { "output_sql" } else { "sql" }
}

/// Stands for the text of an output's query. Checkpoints store it.
pub(super) fn signature(pipeline: &Pipeline, output: &Output) -> u32 {
    let texts: Vec<&str> = pipeline.sql.iter().chain(&output.sql).map(String::as_str).collect();
    crc32fast::hash(texts.join("\n").as_bytes())
}

fn compile(plan: &Plan, pipeline: &Pipeline, output: &Output, started: i64) -> Result<Option<Arc<Query>>, Error> {
    let settings = QuerySettings {
        parser: plan.parser.clone(),
        follows: plan.is_live,
        never_ends: super::output::never_ends(plan),
        has_checkpoints: pipeline.state_dir.is_some(),
        started,
        lateness: nanoseconds(pipeline.lateness),
        memory: plan.settings.query_memory,
    };
    let own = OutputQuery { conditions: &output.conditions, sql: output.sql.as_deref() };
    let Some(query) = Query::new(pipeline, own, settings)? else { return Ok(None) };
    match query.outline.pace {
        pace if pace >= Pace::InOrder && pipeline.sort => {
            Err(Error::invalid("sort", "this query sets the order itself; use ORDER BY _time"))
        }
        pace if pace >= Pace::RowByRow && plan.reach.is_some() => {
            Err(Error::invalid(setting_of(output), "context is only for queries that do no more than pick records"))
        }
        _ => Ok(Some(query)),
    }
}
