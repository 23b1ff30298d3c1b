//! Targets that stay right as the tables which they join, look up or read change.

pub mod assertions;
pub mod joins;
pub mod keys;
pub mod reverts;
pub mod upstream;

use serde_json::{Value, json};

use super::case::Case;
use crate::support::Run;

pub fn stale(case: &Case, job: &str) -> Value {
    case.get(&format!("/v1/jobs/{job}")).ok()["stale"].clone()
}

/// A load that does what its dry run foretold, and leaves nothing for the next one or for `verify`.
#[track_caller]
pub fn follows(case: &Case, job: &str) -> Run {
    let foretold = case.untouched(job, "dry_run: true").succeeded();
    let run = case.load(job);
    assert_eq!(run["rows"], foretold["rows"]);
    assert_eq!(stale(case, job), json!(false));
    case.idle(job);
    case.untouched(job, "mode: verify").succeeded();
    run
}

/// The same, without reading everything, and with a revert that leaves the target as it was.
#[track_caller]
pub fn follows_closely(case: &Case, job: &str) -> Run {
    let before = case.contents(job);
    let run = follows(case, job);
    let warnings = run["warnings"].to_string();
    assert!(!warnings.contains("everything") && !warnings.contains("every row"), "{}", run.0);
    case.warehouse.expect("select relname from pg_class where relname ~ '^dw_members' and relpersistence <> 't'", &[]);
    if run.changed() > 0 {
        case.revert(run.id());
        assert_eq!(case.contents(job), before);
        assert_eq!(case.load(job).changed(), run.changed());
    }
    run
}
