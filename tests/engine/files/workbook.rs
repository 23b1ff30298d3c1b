//! Workbooks.

use rust_xlsxwriter::{ExcelDateTime, Format, Formula, Workbook, Worksheet};

use super::*;

/// Two rows under a header that starts in this row and column.
fn people(sheet: &mut Worksheet, (row, column): (u32, u16)) -> &mut Worksheet {
    let day = ExcelDateTime::from_ymd(2024, 3, 1).unwrap();
    sheet.write_row(row, column, ["ID", " Born", "Credit", "Zip", "Active"]).unwrap();
    sheet.write(row + 1, column, 1).unwrap();
    sheet.write_with_format(row + 1, column + 1, &day, &Format::new().set_num_format("dd/mm/yyyy")).unwrap();
    sheet.write(row + 1, column + 2, Formula::new("0.1+0.2").set_result("0.30000000000000004")).unwrap();
    sheet.write(row + 1, column + 3, "00501").unwrap().write(row + 1, column + 4, true).unwrap();
    sheet.write_row(row + 3, column, ["2", "2024-03-02"]).unwrap().write(row + 3, column + 3, 10115).unwrap()
}

pub fn workbook(fill: impl FnOnce(&mut Workbook)) -> Vec<u8> {
    let mut book = Workbook::new();
    fill(&mut book);
    book.save_to_buffer().unwrap()
}

#[test]
fn a_sheet_loads_like_a_clean_file_wherever_its_table_lies() {
    let case = DropCase::new();
    let define = |format: &str| {
        let types = "{id: int, born: date, credit: 'numeric(8,2)'}";
        case.define(&[&format!("source: {{files: '*', types: {types}, format: {{{format}}}}}"), FULL, SCD2]);
    };
    define("");
    case.only("a.csv", "id,born,credit,zip,active\n1,2024-03-01,0.3,00501,true\n2,2024-03-02,,10115,").succeeded();
    let plain = workbook(|book| _ = people(book.add_worksheet(), (0, 0)));
    case.only("a.xlsx", &plain).quiet().counts("read: 2");
    let decorated = workbook(|book| {
        book.add_worksheet().write(0, 0, "Read me").unwrap();
        people(book.add_worksheet(), (3, 1)).write(0, 1, "Customer list").unwrap();
        people(book.add_worksheet(), (0, 0)).set_hidden(true);
    });
    case.only("a.xlsx", decorated).quiet().counts("read: 2");

    let twice = workbook(|book| {
        people(book.add_worksheet().set_name("2023").unwrap(), (0, 0)).write(1, 0, 7).unwrap();
        people(book.add_worksheet().set_name("2024").unwrap(), (0, 0));
    });
    case.only("a.xlsx", &twice).failed("source_error").says("`2023`, `2024`").says("format.sheet");
    let broken = |value: Formula| workbook(|book| _ = people(book.add_worksheet(), (0, 0)).write(1, 3, value).unwrap());
    case.only("a.xlsx", broken(Formula::new("1/0").set_result("#DIV/0!")))
        .failed("bad_value")
        .says("a.xlsx: row 2, column `zip`");
    let noted = workbook(|book| _ = people(book.add_worksheet(), (0, 0)).write(1, 7, "a note").unwrap());
    case.only("a.xlsx", noted).failed("source_error").says("row 2 has a value in column 8");
    case.only("a.xlsx", &plain[..plain.len() / 2]).failed("source_error").says("a.xlsx: it is cut short");
    for sheet in ["2024", "2"] {
        define(&format!("sheet: {sheet}"));
        case.only("a.xlsx", &twice).quiet();
    }
    define("sheet: nope");
    case.only("a.xlsx", &twice).failed("source_error").says("no sheet `nope`");
}
