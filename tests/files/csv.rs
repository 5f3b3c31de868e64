//! Typed CSV.

use leister::ErrorKind;
use leister::spout::FileSpout;
use serde::Deserialize;

use crate::driver::{Driver, Folder, utf16};

#[derive(Debug, Deserialize, PartialEq)]
struct Sale {
    item_name: String,
    quantity: u32,
    note: Option<String>,
}

fn sale(item_name: &str, quantity: u32) -> Sale {
    Sale { item_name: item_name.to_owned(), quantity, note: None }
}

fn sales(folder: &Folder) -> FileSpout<Sale> {
    FileSpout::csv(folder)
}

#[test]
fn every_way_of_saving_gives_the_same_rows() {
    let texts = [
        "item_name,quantity\ntea,1\ncafé,2\n",
        "\u{feff}\"item_name\",\"quantity\"\r\n\"tea\",\"1\"\r\n\"café\",\"2\"",
        "item_name,quantity\rtea,1\rcafé,2\r",
        " Quantity ; Item Name \n 1 ; tea\n2;café\n",
        "ITEM-NAME\tprice\tQUANTITY\ntea\t1,5\t1\ncafé\t2\t2\n",
        "Sales by quantity\n,\n\nitemName,quantity,\ntea,1,\n,,\n\n  \ncafé,2\n\n",
        "sep=|\nitem_name|quantity\ntea|1\n\u{feff}item_name|quantity\ncafé|2\n",
    ];
    let wide = utf16(&format!("\u{feff}{}", texts[4]));
    for content in texts.iter().map(|text| text.as_bytes()).chain([&wide[..]]) {
        for room in [1, 1000] {
            let folder = Folder::new();
            folder.write("sales.csv", content);
            let mut driver = Driver::new(sales(&folder));
            driver.room = room;
            assert_eq!(driver.drain(), [sale("tea", 1), sale("café", 2)], "{}", content.escape_ascii());
            assert_eq!(driver.rejected, []);
        }
    }
}

#[test]
fn quoted_line_ends_stay_in_their_cell_across_pieces() {
    let folder = Folder::new();
    let rows = "\"a \"\"b\"\"\r\n,c\",1\n12\" pizza,2\n".repeat(12_000);
    folder.write("sales.csv", format!("item_name,quantity\n{rows}tea,many\n"));
    let mut driver = Driver::new(sales(&folder));
    let rows = driver.drain();
    assert_eq!(rows.len(), 24_000);
    assert!(rows.chunks(2).all(|pair| pair == [sale("a \"b\"\r\n,c", 1), sale("12\" pizza", 2)]));
    assert_eq!(driver.rejected[0].line, Some(36_002));
}

#[test]
fn bad_rows_are_rejected_with_line_and_cause() {
    let folder = Folder::new();
    folder.write(
        "s.csv",
        b"quantity,item_name\r\n\r\nx,tea\r\n1\r\n1,5,tea\r\n1,caf\xe9\r\n2,tea\r\n3,\"tea\r\n4,a\r\n",
    );
    let mut driver = Driver::new(sales(&folder));
    assert_eq!(driver.drain(), [sale("tea", 2)]);
    let expected = [
        "s.csv:3: column `quantity` holds `x`",
        "s.csv:4: the row has 1 cells",
        "s.csv:5: the row has 3 cells",
        "s.csv:6: the line is not valid UTF-8",
        "s.csv:8: a quote is never closed",
    ];
    assert_eq!(driver.rejected.len(), expected.len());
    for (rejected, expected) in driver.rejected.iter().zip(expected) {
        assert!(rejected.to_string().contains(expected), "{rejected}");
    }
    assert_eq!(driver.rejected[0].tuple, "x,tea");
}

#[test]
fn each_file_has_its_own_header_which_a_resumed_run_still_knows() {
    let folder = Folder::new();
    folder.write("a.csv", "item_name,quan");
    folder.write("b.csv", "quantity;item_name\n1;tea\n2;\"two\n");
    folder.write("empty.csv", "\n");
    let mut driver = Driver::new(sales(&folder).follow());
    assert_eq!(driver.drain(), [sale("tea", 1)]);
    folder.append("a.csv", "tity\njam,3\n");
    folder.append("b.csv", "lines\"\n");
    assert_eq!(driver.restart(sales(&folder)).drain(), [sale("jam", 3), sale("two\nlines", 2)]);
    assert_eq!(driver.rejected, []);
}

#[test]
fn the_rest_of_a_row_that_an_earlier_run_took_is_rejected() {
    let folder = Folder::new();
    folder.write("a.csv", "item_name,quantity\nte");
    let mut driver = Driver::new(sales(&folder));
    assert_eq!(driver.drain(), []);
    folder.append("a.csv", "a,1\njam,2\n");
    assert_eq!(driver.restart(sales(&folder)).drain(), [sale("jam", 2)]);
    assert!(driver.rejected[1].to_string().contains("a.csv:2: an earlier run"));
}

#[test]
fn a_missing_header_stops_the_run_and_names_the_columns() {
    let folder = Folder::new();
    folder.write("a.csv", "item_name:quantity\ntea:1\n");
    let error = Driver::new(sales(&folder)).try_drain().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Input);
    assert!(error.to_string().contains("a.csv: no header with the columns item_name, quantity, note"));
    assert_eq!(Driver::new(sales(&folder).separator(b':')).drain(), [sale("tea", 1)]);
    assert_eq!(Driver::closed(sales(&folder).separator(b'"')).open().unwrap_err().kind(), ErrorKind::Config);
}

#[test]
fn without_a_header_cells_fill_the_fields_in_order() {
    let folder = Folder::new();
    folder.write("a.tsv", "tea\t1\t\n");
    assert_eq!(Driver::new(sales(&folder).separator(b'\t').without_header()).drain(), [sale("tea", 1)]);
}
