//! The fields in which two definitions differ, without their secrets.

use itertools::Itertools;
use serde_json::{Value, json};

use super::terms::Difference;
use crate::spec::{Connection, Job};
use crate::wire::url::HIDDEN;

/// A webhook's URL is hidden even from an admin, since what `apply` prints ends up in the logs of deployments.
pub fn of_jobs(from: &Job, to: &Job) -> Vec<Difference> {
    let shown = |job: &Job| {
        let mut job = job.clone();
        job.notify.iter_mut().for_each(|notify| HIDDEN.clone_into(&mut notify.url));
        json!(job)
    };
    between([&json!(from), &json!(to)], [&shown(from), &shown(to)], "")
}

pub fn of_connections(from: &Connection, to: &Connection) -> Vec<Difference> {
    between([&json!(from), &json!(to)], [&json!(from.redacted()), &json!(to.redacted())], "")
}

/// Compares the `real` values, and quotes the `shown` ones.
fn between(real: [&Value; 2], shown: [&Value; 2], field: &str) -> Vec<Difference> {
    // As text, because the order of a map's entries is the order of columns.
    if real.map(Value::to_string).iter().all_equal() {
        return Vec::new();
    }
    let inner = match real {
        [Value::Object(from), Value::Object(to)] => {
            let within = |name: &String| {
                let field = if field.is_empty() { name.clone() } else { format!("{field}.{name}") };
                between(real.map(|it| &it[name]), shown.map(|it| &it[name]), &field)
            };
            to.keys().chain(from.keys()).unique().flat_map(within).collect()
        }
        [Value::Array(from), Value::Array(to)] if from.iter().any(Value::is_object) => {
            let within =
                |at: usize| between(real.map(|it| &it[at]), shown.map(|it| &it[at]), &format!("{field}[{at}]"));
            (0..from.len().max(to.len())).flat_map(within).collect()
        }
        _ => Vec::new(),
    };
    if !inner.is_empty() {
        return inner;
    }
    let [from, to] = shown.map(Value::clone);
    vec![Difference { field: field.to_owned(), from, to }]
}
