//! JSON Lines.

use super::*;

#[test]
fn keys_are_columns_whose_types_last_from_file_to_file() {
    let case = DropCase::new();
    case.define(&["source: {files: '*', types: {at: date}}", CHANGES, SCD1]);
    let lines = [
        r#"{"id": 1, "n": 9007199254740993, "ok": true, "zip": "00501", "tags": ["a", {"b": null}]}"#,
        "",
        r#"{"ID": 2, "zip": "", "at": "2024-03-01", "tags": "none", "rare": "a\tb\u00e9"}"#,
    ];
    case.write("a.jsonl", format!("\u{feff}{}", lines.join("\r\n")));
    case.write("b.ndjson.gz", gzip(r#"{"id": 3, "n": 0.10, "zip": 7}"#));
    case.load("d");
    let rows = [
        "1|9007199254740993|t|00501|[\"a\", {\"b\": null}]|~|~",
        "2|~|~||\"none\"|2024-03-01|a\tbé",
        "3|0.10|~|7|~|~|~",
    ];
    case.warehouse.expect("select id, n, ok, zip, tags, at, rare from d order by id", &rows);
    case.only("c.jsonl", r#"{"id": 2}"#).succeeded().counts("updated: 1");
    case.warehouse.expect("select rare, pg_typeof(id), pg_typeof(n) from d where id = 2", &["~|bigint|numeric"]);
    case.only("d.jsonl", "").quiet();
    case.only("e.jsonl", r#"{"id": 2, "n": "007"}"#).failed("bad_value").says("source.types");

    let deep = format!(r#"{{"id": 1, "tags": {}{}}}"#, "[".repeat(50_000), "]".repeat(50_000));
    let faults = [
        ("{\"id\": 1}\n{\"id\": 2, \"zip\": \"cu", "source_error", "line 2 ends within its object"),
        ("[{\"id\": 1}]", "source_error", "line 1 is not one JSON object"),
        ("{\"id\": 1}{\"id\": 2}", "source_error", "line 1 is not one JSON object"),
        ("{\"id\": 1, \"Id\": 2}", "source_error", "the key `id` twice"),
        ("{\"id\": 1, \"n\": \"many\"}", "bad_value", "line 1, column `n`"),
        ("{\"id\": 1, \"zip\": \"\\u0000\"}", "bad_value", "NUL"),
        (&deep, "bad_value", "nested more than 100 deep"),
    ];
    for (content, code, cause) in faults {
        case.only("e.jsonl", content).failed(code).says("e.jsonl").says(cause);
    }
}
