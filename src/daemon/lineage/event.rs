//! The two events of a run. They hold none of a job's SQL, and nothing that a viewer may not see.

use serde_json::{Value, json};

use super::datasets::Datasets;
use super::facet::{PRODUCER, SPEC, facet, own_run_facet};
use crate::catalog::lineage::Owed;
use crate::error::Code;
use crate::model::run::{Run, Status};

/// The start, or once that has been told, the end. `run` was read without values.
pub fn next(owed: &Owed, run: &Run, namespace: &str) -> Value {
    let datasets = owed.datasets.as_deref().and_then(|text| serde_json::from_str::<Datasets>(text).ok());
    let mut datasets = datasets.unwrap_or_default();
    let (kind, time) = match run.status {
        _ if !owed.is_started => ("START", run.started_at),
        Status::Succeeded => ("COMPLETE", run.finished_at),
        Status::Cancelled => ("ABORT", run.finished_at),
        _ => ("FAIL", run.finished_at),
    };
    let engine = json!({"name": "siltline", "version": env!("CARGO_PKG_VERSION")});
    let mut facets = json!({
        "processing_engine": facet("ProcessingEngineRunFacet", "1-1-1", engine),
        "siltline_run": own_run_facet(json!({"id": run.id, "mode": run.mode, "origin": run.origin, "reverts": run.reverts})),
    });
    if let Some(tick) = run.scheduled_for {
        facets["nominalTime"] = facet("NominalTimeRunFacet", "1-0-1", json!({"nominalStartTime": tick}));
    }
    if kind == "COMPLETE" {
        facets["siltline_run"]["rows"] = json!(run.rows);
        count(&mut datasets, run);
    } else if let Some(error) = run.error.as_ref().filter(|_| kind == "FAIL") {
        // These pass on what a server said, which may name a login or quote the job's SQL.
        let may_quote = matches!(
            error.code,
            Code::InvalidJob
                | Code::InvalidConnection
                | Code::SourceError
                | Code::SourceUnavailable
                | Code::WarehouseError
                | Code::WarehouseUnavailable
        );
        let message = if may_quote { &format!("see run {}", run.id) } else { &error.message };
        let error = json!({"message": format!("{}: {message}", error.code), "programmingLanguage": "RUST"});
        facets["errorMessage"] = facet("ErrorMessageRunFacet", "1-0-1", error);
    }
    let job_type = json!({"processingType": "BATCH", "integration": "SILTLINE", "jobType": "JOB"});
    json!({
        "eventType": kind,
        "eventTime": time.unwrap_or(run.queued_at),
        "producer": PRODUCER,
        "schemaURL": format!("{SPEC}#/$defs/RunEvent"),
        "run": {"runId": owed.uuid, "facets": facets},
        "job": {"namespace": namespace, "name": owed.job, "facets": {"jobType": facet("JobTypeJobFacet", "2-0-4", job_type)}},
        "inputs": datasets.inputs,
        "outputs": datasets.outputs,
    })
}

fn count(datasets: &mut Datasets, run: &Run) {
    if let Some(source) = datasets.inputs.first_mut() {
        let mut read = json!({"rowCount": run.rows.read});
        if let Some((files, bytes)) = datasets.files {
            (read["fileCount"], read["size"]) = (files.into(), bytes.into());
        }
        source["inputFacets"] = json!({"inputStatistics": facet("InputStatisticsInputDatasetFacet", "1-0-0", read)});
    }
    if let Some(target) = datasets.outputs.first_mut().filter(|_| !run.mode.is_erasure()) {
        let written = json!({"rowCount": run.rows.inserted + run.rows.updated});
        let written = facet("OutputStatisticsOutputDatasetFacet", "1-0-2", written);
        target["outputFacets"] = json!({"outputStatistics": written});
    }
}
