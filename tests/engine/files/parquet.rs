//! Parquet.

use std::sync::Arc;

use ::parquet::arrow::ArrowWriter;
use ::parquet::data_type::{Int96, Int96Type};
use ::parquet::file::writer::SerializedFileWriter;
use ::parquet::schema::parser::parse_message_type;
use arrow_array::types::Int32Type;
use arrow_array::*;

use super::*;

pub fn parquet(columns: Vec<(&str, ArrayRef)>) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

fn decimals(id: i32, unscaled: i128, (precision, scale): (u8, i8)) -> Vec<u8> {
    let amounts = Decimal128Array::from(vec![unscaled]).with_precision_and_scale(precision, scale).unwrap();
    parquet(vec![("amount", Arc::new(amounts)), ("id", Arc::new(Int32Array::from(vec![id])))])
}

#[test]
fn each_type_arrives_as_its_own() {
    let case = DropCase::new();
    case.define(&["source: {files: '*'}", FULL, SCD1]);
    let file = parquet(vec![
        ("ID", Arc::new(Int8Array::from(vec![1, 2]))),
        ("big", Arc::new(UInt64Array::from(vec![Some(u64::MAX), None]))),
        ("ratio", Arc::new(Float32Array::from(vec![0.1, f32::NAN]))),
        ("name", Arc::new(StringArray::from(vec![Some(""), None]))),
        ("raw", Arc::new(BinaryArray::from(vec![&b"\0\xff"[..], b""]))),
        ("day", Arc::new(Date32Array::from(vec![-1, i32::MAX]))),
        ("at", Arc::new(TimestampNanosecondArray::from(vec![1_999, -1_000]).with_timezone("+02:00"))),
        ("noon", Arc::new(Time32MillisecondArray::from(vec![43_200_001, 0]))),
        ("list", Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>([Some(vec![Some(1), None]), None]))),
    ]);
    case.only("a.parquet", &file).succeeded();
    let rows = [
        "1|18446744073709551615|0.1||\\x00ff|1969-12-31|1970-01-01 00:00:00.000001+00|12:00:00.001|[1, null]",
        "2|~|NaN|~|\\x|infinity|1969-12-31 23:59:59.999999+00|00:00:00|~",
    ];
    case.warehouse.expect("select id, big, ratio, name, raw, day, at, noon, list from d order by id", &rows);
    case.only("a.parquet", &file[..file.len() - 20]).failed("source_error").says("a.parquet: it is cut short");
    case.only("a.parquet", &file[40..]).failed("source_error").says("a.parquet");
}

#[test]
fn a_decimal_of_another_scale_keeps_its_point() {
    let case = DropCase::new();
    case.write("a.parquet", decimals(1, -5, (5, 2)));
    case.write("b.parquet", decimals(2, 123_456, (6, 4)));
    case.write("c.parquet", decimals(3, 10_i128.pow(37), (38, 0)));
    for (job, extract) in [("d", CHANGES), ("together", FULL)] {
        case.start(job, &format!("source: {{files: '*'}}, {extract}, {SCD1}"));
        case.warehouse.expect(
            &format!("select amount from {job} order by id"),
            &["-0.05", "12.3456", &format!("1{}", "0".repeat(37))],
        );
    }
    case.job("typed", &format!("source: {{files: '*', types: {{amount: 'numeric(12,2)'}}}}, {FULL}, {SCD1}"));
    case.fails("typed", "bad_value").says("b.parquet: row 1, column `amount`");
}

#[test]
fn an_int96_in_the_year_9999_stays_there() {
    let schema = parse_message_type("message spark { required int96 until; }").unwrap();
    let mut writer = SerializedFileWriter::new(Vec::new(), Arc::new(schema), Default::default()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    // Nanoseconds of the day, and the Julian day.
    let values = [vec![1_000, 0, 5_373_484], vec![0, 0, 1_721_426]].map(Int96::from);
    column.typed::<Int96Type>().write_batch(&values, None, None).unwrap();
    column.close().unwrap();
    group.close().unwrap();

    let case = DropCase::new();
    case.define(&["source: {files: '*'}", FULL, "target: {strategy: replace}"]);
    case.only("a.parquet", writer.into_inner().unwrap()).succeeded();
    case.warehouse.expect("select until from d order by 1", &["0001-01-01 00:00:00", "9999-12-31 00:00:00.000001"]);
}

#[test]
fn a_schema_that_is_nested_too_deep_is_refused() {
    let nested =
        format!("message deep {{ {} required int32 id; {} }}", "required group g {".repeat(150), "}".repeat(150));
    let writer =
        SerializedFileWriter::new(Vec::new(), Arc::new(parse_message_type(&nested).unwrap()), Default::default());
    let case = DropCase::new();
    case.define(&["source: {files: '*'}", FULL, SCD1]);
    case.only("a.parquet", writer.unwrap().into_inner().unwrap()).failed("source_error").says("nested over 100 deep");
}
