//! An OpenLineage collector on loopback, which holds each event to the shape that the specification requires.

use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode, Uri};
use chrono::DateTime;
use serde_json::Value;

use crate::support::{PATIENCE, RUNTIME, Run};

/// An answer that never comes.
pub const SILENCE: u16 = 0;

/// Each facet's key, its schema, and the fields that this requires.
const FACETS: [(&str, &str, &[&str]); 9] = [
    ("schema", "SchemaDatasetFacet", &["fields"]),
    ("columnLineage", "ColumnLineageDatasetFacet", &["fields"]),
    ("inputStatistics", "InputStatisticsInputDatasetFacet", &["rowCount"]),
    ("outputStatistics", "OutputStatisticsOutputDatasetFacet", &["rowCount"]),
    ("errorMessage", "ErrorMessageRunFacet", &["message", "programmingLanguage"]),
    ("nominalTime", "NominalTimeRunFacet", &["nominalStartTime"]),
    ("processing_engine", "ProcessingEngineRunFacet", &["version"]),
    ("jobType", "JobTypeJobFacet", &["processingType", "integration"]),
    ("siltline_run", "RunFacet", &["id"]),
];

pub struct Collector {
    pub url: String,
    calls: Receiver<(Uri, HeaderMap, String)>,
    status: Arc<Mutex<u16>>,
}

impl Collector {
    pub fn new() -> Self {
        let ((sender, calls), status) = (channel(), Arc::new(Mutex::new(201)));
        let answer = status.clone();
        let receiver = axum::Router::new().fallback(async move |uri: Uri, headers: HeaderMap, body: String| {
            let status = *answer.lock().unwrap();
            sender.send((uri, headers, body)).ok();
            match StatusCode::from_u16(status) {
                Ok(status) => status,
                Err(_) => std::future::pending().await,
            }
        });
        let socket = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", socket.local_addr().unwrap());
        RUNTIME.spawn(async { axum::serve(socket, receiver).await });
        Self { url, calls, status }
    }

    pub fn answer(&self, status: u16) {
        *self.status.lock().unwrap() = status;
    }

    /// With `LINEAGE_EVENTS`, each body is also saved in that folder, for a validator.
    #[track_caller]
    pub fn call(&self) -> (Uri, HeaderMap, Value) {
        let (uri, headers, body) = self.calls.recv_timeout(PATIENCE).expect("an event");
        if let Ok(folder) = std::env::var("LINEAGE_EVENTS") {
            std::fs::write(format!("{folder}/{:x}.json", rand::random::<u64>()), &body).unwrap();
        }
        assert_eq!(headers["content-type"], "application/json");
        let event = serde_json::from_str(&body).unwrap();
        check_shape(&event);
        (uri, headers, event)
    }

    #[track_caller]
    pub fn next(&self, kind: &str, run_id: i64) -> Value {
        let event = self.call().2;
        assert!(event["eventType"] == kind && event["run"]["facets"]["siltline_run"]["id"] == run_id, "{event}");
        event
    }

    /// The end of `run`, which must come next after its start.
    #[track_caller]
    pub fn told(&self, run: &Run, kind: &str) -> Value {
        let (start, end) = (self.next("START", run.id()), self.next(kind, run.id()));
        assert_eq!((&start["run"]["runId"], &start["job"]), (&end["run"]["runId"], &end["job"]));
        assert_eq!((&start["eventTime"], &end["eventTime"]), (&run["started_at"], &run["finished_at"]));
        end
    }

    /// The events that have come and were not looked at.
    pub fn rest(&self) -> Vec<Value> {
        self.calls.try_iter().map(|(.., body)| serde_json::from_str(&body).unwrap()).collect()
    }
}

fn check_shape(event: &Value) {
    let text = |value: &Value| value.as_str().unwrap_or_else(|| panic!("a string is missing from {event}")).to_owned();
    DateTime::parse_from_rfc3339(&text(&event["eventTime"])).unwrap();
    uuid::Uuid::parse_str(&text(&event["run"]["runId"])).unwrap();
    url::Url::parse(&text(&event["producer"])).unwrap();
    assert_eq!(event["schemaURL"], "https://openlineage.io/spec/2-0-2/OpenLineage.json#/$defs/RunEvent");
    let datasets = ["inputs", "outputs"].into_iter().flat_map(|side| event[side].as_array().unwrap());
    let named: Vec<_> = datasets.chain([&event["job"]]).collect();
    assert!(named.iter().all(|it| !text(&it["namespace"]).is_empty() && !text(&it["name"]).is_empty()), "{event}");
    for owner in named.into_iter().chain([&event["run"]]) {
        let places = ["facets", "inputFacets", "outputFacets"].into_iter();
        for (key, facet) in places.filter_map(|place| owner[place].as_object()).flatten() {
            let (_, schema, required) = FACETS.iter().find(|(known, ..)| known == key).expect(key);
            assert!(text(&facet["_schemaURL"]).ends_with(&format!(".json#/$defs/{schema}")), "{facet}");
            assert!(facet["_producer"] == event["producer"], "{facet}");
            assert!(required.iter().all(|field| !facet[field].is_null()), "{facet}");
        }
    }
}
