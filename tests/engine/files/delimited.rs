//! CSV and TSV, as people save them and as they break.

use super::*;

const CLEAN: &str = "id,name,note\n1,\"Zoë, \"\"Z\"\"\",\n2,\"two\nlines\",\"\"\n";

fn loaded() -> DropCase {
    let case = DropCase::new();
    case.define(&[ALL, FULL, SCD2]);
    case.only("a.csv", CLEAN).succeeded();
    case.warehouse.expect("select id, name, note from d order by id", &["1|Zoë, \"Z\"|~", "2|two\nlines|"]);
    case
}

#[test]
fn another_way_to_save_a_file_changes_nothing() {
    let case = loaded();
    let rows = |between: &str, end: &str| {
        format!("1,\"Zoë, \"\"Z\"\"\"{0}{end}2{0}\"two\nlines\"{0}\"\"", between).replacen(',', between, 1)
    };
    let utf16 = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let (head, tail) = CLEAN.split_at(30);
    let files: [(&str, Vec<u8>); 12] = [
        ("a.csv", "id, name, note\n1, \"Zoë, \"\"Z\"\"\", \n2,\"two\nlines\", \"\"".into()),
        (
            "a.csv",
            format!(
                "\u{feff}sep=;\r\nList of \"people\";;\r\n;;\r\n ID ;Name;NOTE\r\n{}\r\n;;\r\n\u{1a}",
                rows(";", "\r\n")
            )
            .into(),
        ),
        ("a.csv", format!("id,17\n\nid|name|note\r{}", rows("|", "\r  \r")).into()),
        ("a.tsv", format!("id\tname\tnote\n{}", rows("\t", "\n")).into()),
        ("a.txt", format!("id,name,note\n{}", rows(",", "\n\u{feff}id,name,note\n")).into()),
        ("a.csv", "note,name,id,\n\"\",\"two\nlines\",\" 2\",\n,\"Zoë, \"\"Z\"\"\",1.0,\n".into()),
        ("a.csv", "id,name,note\n1,\"Zoë, \"\"Z\"\"\",,\n2,\"two\nlines\",\"\",".into()),
        ("a.csv", ",id,name,note\n0,1,\"Zoë, \"\"Z\"\"\",\n1,2,\"two\nlines\",\"\"".into()),
        ("a.csv", utf16),
        ("A.CSV.GZ", gzip(CLEAN)),
        ("a.csv.gz", [gzip(head), gzip(tail)].concat()),
        ("a.csv.zst", [head, tail].map(|part| zstd::encode_all(part.as_bytes(), 1).unwrap()).concat()),
    ];
    for (name, content) in files {
        case.only(name, content).quiet().counts("read: 2");
    }
}

#[test]
fn what_cannot_be_told_is_stated() {
    let case = loaded();
    let stated = |format: &str, name: &str, content: &[u8]| {
        case.define(&[
            &format!("source: {{files: '*', types: {{id: integer}}, columns: [id, name, note], format: {{{format}}}}}"),
            FULL,
            SCD2,
        ]);
        case.only(name, content)
    };
    let latin = b"id,name,note\n1,\"Zo\xeb, \"\"Z\"\"\",NA\n2,\"two\nlines\",\"\"";
    stated("", "a.csv", latin).failed("source_error").says("a.csv: line 2 is not UTF-8").says("format.encoding");
    stated("encoding: latin-1, 'null': [NA, '-']", "a.csv", latin).quiet();
    stated("", "a.dat", b"x").failed("source_error").says("format.type");
    stated("type: csv, delimiter: '^', header_row: 0", "a.dat", "1^Zoë, \"Z\"^\n2^\"two\nlines\"^\"\"".as_bytes())
        .quiet();
    stated("header_row: 3", "a.csv", format!("id,name,note\n\n{CLEAN}").as_bytes()).quiet();
    stated("header_row: 9", "a.csv", CLEAN.as_bytes()).failed("source_error").says("no header in row 9");
    let literal = b"id\tname\tnote\n1\t\"Weird\" Al\t\n2\t\"\t";
    stated("", "a.tsv", literal).failed("source_error").says("format.quote");
    stated("quote: false", "a.tsv", literal).succeeded();
    case.warehouse.expect("select name from d where dw_current order by id", &["\"Weird\" Al", "\""]);
}

#[test]
fn a_job_that_names_no_column_finds_the_header_by_its_shape() {
    let case = DropCase::new();
    case.define(&["source: {files: '*'}", FULL, "target: {strategy: replace}"]);
    for content in ["a;b\n1,5;2,5\n", "Prices, net\nAs of 2024;\n\nA;B;\n1,5;2,5;\n", "a,b\n\"1,5\",\"2,5\""] {
        case.only("a.csv", content).succeeded();
        case.warehouse.expect("select a, b from d", &["1,5|2,5"]);
    }
}

#[test]
fn a_row_of_values_is_never_taken_for_the_header() {
    let case = DropCase::new();
    case.define(&[
        "source: {files: '*'}",
        "extract: {method: files, each: snapshot, settle: 0s}",
        "target: {strategy: replace}",
    ]);
    case.only("1.csv", "1,Ann\n2,Bob").failed("source_error").says("may be a row of values");
    case.only("1.csv", "name,city\nAnn,Oslo").succeeded();
    case.only("2.csv", "Ann,Oslo\nBob,Bern").failed("source_error").says("none of the columns that earlier files had");
}

#[test]
fn a_broken_file_loads_nothing_and_says_where() {
    let case = loaded();
    let packed = gzip(CLEAN.repeat(50));
    let files: [(&str, &[u8], &str); 11] = [
        ("a.csv", b"1,Ada,x\n2,Bo,y\n", "or no header: row 1 has 1, ada, x"),
        ("a.csv", b"id,name,note\r\n1,\"a\r\nb\",c\r\n\r\n2,\"open,x\r\n3,y,z\r\n", "line 5 opens a quote"),
        ("a.csv", b"id,name,note\n1,\"open,x\n2,\"b\",z\n", "line 2, field 2: a quote is not closed"),
        ("a.csv", b"id,name,note\n1,a,b\n2,cu", "line 3 has 2 fields, where the header has 3"),
        ("a.csv", b"id,name,note\n1,a,b\n2,Smith, John,\n", "line 3 has 4 fields"),
        ("a.csv", b"id,name,note\n1,Smith, John,b\n", "line 2 has a value in column 4"),
        ("a.csv", b"id,name,NAME \n1,a,b\n", "two columns are named `name`"),
        ("a.csv", b"id,name,note\n1,\xc3,\xab\n", "line 2 is not UTF-8"),
        ("a.csv", b"i\0d\0,\0n\0\n\0", "utf-16le"),
        ("a.csv", b"\n\n", "it is empty"),
        ("a.csv.gz", &packed[..packed.len() - 9], "cut short"),
    ];
    for (name, content, cause) in files {
        case.only(name, content).failed("source_error").says(&format!("{name}: ")).says(cause);
    }
}
