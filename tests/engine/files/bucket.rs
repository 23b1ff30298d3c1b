//! S3.

use std::sync::Arc;

use arrow_array::Int32Array;
use itertools::Itertools;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;

use super::parquet::parquet;
use super::workbook::workbook;
use super::*;
use crate::support::{Bucket, unused_port};

#[test]
fn a_bucket_is_read_like_a_folder_and_its_keys_never_show() {
    let bucket = Bucket::new();
    let keys = [("AWS_ACCESS_KEY_ID", Bucket::KEY_ID), ("AWS_SECRET_ACCESS_KEY", Bucket::SECRET)];
    let rig = Rig::with(|launch| keys.iter().fold(launch, |launch, (name, value)| launch.env(name, value)));
    let case = Case::on(rig, "select");
    let (place, secret) = (
        format!("{}/in?endpoint={}", Bucket::NAME, bucket.endpoint),
        utf8_percent_encode(Bucket::SECRET, NON_ALPHANUMERIC),
    );
    case.connection("src", &format!("s3://{}:{secret}@{place}", Bucket::KEY_ID));
    assert_eq!(case.post("/v1/connections/src/test", &json!({})).ok()["database"], "drop/in/");

    // A listing's page has a thousand.
    bucket.put((1..=1010).map(|id| (format!("in/many/{id:04}.csv"), format!("id\n{id}").into())));
    bucket.put([("inner/many/0.csv".to_owned(), b"id\n0".to_vec())]);
    case.start("many", &format!("source: {{files: 'many/*.csv'}}, {FULL}, {SCD1}")).counts("inserted: 1010");
    case.start("deep", &format!("source: {{files: '**/101*'}}, {FULL}, {SCD1}")).counts("inserted: 1");

    let large = format!("id,v\n{}", (10..20_010).map(|id| format!("{id},{id:060}")).join("\n"));
    bucket.put([
        ("in/a b+c%.csv".to_owned(), large.into()),
        ("in/b.parquet".to_owned(), parquet(vec![("id", Arc::new(Int32Array::from(vec![1])))])),
        ("in/c.xlsx".to_owned(), workbook(|book| _ = book.add_worksheet().write_column(0, 0, ["id", "2"]).unwrap())),
        ("in/d.csv".to_owned(), b"id,v\n3,x".to_vec()),
    ]);
    case.connection("src", &format!("s3://{place}"));
    case.start("d", &format!("{ALL}, {CHANGES}, {SCD1}")).counts("inserted: 20003");
    case.idle("d").counts("read: 0");
    bucket.put([("in/d.csv".to_owned(), b"id,v\n3,y".to_vec())]);
    case.load("d").counts("read: 1, updated: 1");

    case.job("d", &format!("{ALL}, {CHANGES}, {SCD1}, retries: 0"));
    case.connection("src", &format!("s3://{place}&access_key_id={}&secret_access_key=wrong-s3cret", Bucket::KEY_ID));
    case.fails("d", "source_error").says("SignatureDoesNotMatch");
    let mut shown = case.get("/v1/connections").text;
    case.connection(
        "src",
        &format!("s3://{}:{secret}@drop?endpoint=http://127.0.0.1:{}", Bucket::KEY_ID, unused_port()),
    );
    case.fails("d", "source_unavailable");
    shown += &(case.get("/v1/connections").text + &case.get("/v1/runs").text + &case.logs());
    assert!(!["s3cret", "cret+", "cret%"].iter().any(|part| shown.contains(part)), "{shown}");
    assert!(!shown.contains(Bucket::KEY_ID), "{shown}");
}
