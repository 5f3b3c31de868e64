//! Typed CSV.

use std::collections::BTreeMap;
use std::time::Duration;

use leister::ErrorKind;
use leister::spout::FileSpout;
use serde::Deserialize;

use crate::driver::{Driver, Folder, utf16};
use crate::records::{assert_causes, read};
use crate::warnings;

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
        "quantity, item_name\n1, \"tea\"\n2,\t\"café\" \n",
        "\"Sales\" in March\n\"Draft\nitem_name,quantity\ntea,1.0\ncafé,2.000000e+00\n",
        "# columns: Item, Quantity, Note\nitem_name,quantity,note\ntea,1,\ncafé,2,\n",
        "# item_name,quantity\ntea,1\ncafé,2\n",
        &format!("{}item_name,quantity\ntea,1\ncafé,2\n", "# a remark\n".repeat(500)),
        "sep=:\r\nitem_name:quantity\r\r\ntea:1\r\r\ncafé:2\r\r\n",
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
    assert_eq!(driver.drain(), [sale("tea", 2), sale("a", 4)]);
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

#[test]
fn a_stray_quote_rejects_its_row_and_the_next_rows_are_read() {
    for (rows, bad, good) in [
        ("\"pen,1\nink,2\n\"pad\",3\n", "\"pen,1", vec![sale("ink", 2), sale("pad", 3)]),
        ("\"pen,1\r\nink,2\r\n", "\"pen,1", vec![sale("ink", 2)]),
        ("\"27\\\" screen\",1\nink,2", "\"27\\\" screen\",1", vec![sale("ink", 2)]),
        ("\"two\nlines\",\"1\n\"ink\",2\n", "\"two\nlines\",\"1", vec![sale("ink", 2)]),
    ] {
        let (read, rejected) = read(format!("item_name,quantity\n{rows}"), sales);
        assert_eq!(read, good);
        assert_causes(&rejected, &[":2: a quote is never closed"]);
        assert_eq!(rejected[0].tuple, bad);
    }
}

#[test]
fn a_stray_quote_loses_no_rows_that_are_too_many_to_hold() {
    let rows = "ink,2\n".repeat(40_000);
    for (last, bad) in [("", 1), ("\"pad\",x\n", 2)] {
        let content = format!("item_name,quantity\n\"pen,1\n{rows}{last}");
        let (read, rejected) = read(content, |folder| sales(folder).max_line_bytes(100));
        assert_eq!((read.len(), rejected.len()), (40_000, bad));
        assert_eq!(rejected[0].tuple, "\"pen,1");
    }
    let content = format!("item_name,quantity\n\"{rows}\",1\npad,3\n");
    let (read, rejected) = read(content, |folder| sales(folder).max_line_bytes(100));
    assert_eq!(read, [sale("pad", 3)]);
    assert_causes(&rejected, &[":2: the record is longer"]);
}

#[test]
fn a_followed_quote_is_reported_and_given_up_once_the_file_grows_after_the_wait() {
    for (wait, expected) in [(0, vec![sale("ink", 2), sale("pad", 3)]), (3600, vec![])] {
        let folder = Folder::new();
        folder.write("a.csv", "item_name,quantity\n\"pen,1\nink,2\n");
        let mut driver = Driver::new(sales(&folder).follow().rotation_wait(Duration::from_secs(wait)));
        assert_eq!(driver.drain(), []);
        warnings::assert_one(&["a.csv:2: a quote or bracket is still open"]);
        assert_eq!(driver.cut().unwrap().warnings.len(), usize::from(wait == 0));
        folder.append("a.csv", "pad,3\n");
        assert_eq!(driver.drain(), expected);
        warnings::assert_none();
        assert_eq!(driver.rejected.len(), usize::from(wait == 0));
        assert!(driver.cut().unwrap().warnings.is_empty());
    }
}

#[test]
fn the_closest_column_wins_and_one_that_means_something_else_never_does() {
    for content in [
        "item_name,quantity,quantity %\npen,2,40\n",
        "Quantity,item_name,quantity\n40,pen,2\n",
        "Item Name,Quantity ($),Quantity\npen,40,2\n",
        "Item-Name:,Quantity #,Quantity %,Note+\npen,2,40,x\n",
    ] {
        assert_eq!(read(content, sales), (vec![sale("pen", 2)], vec![]), "{content}");
    }
    assert_causes(&read("item_name,note,quantity %\npen,,40\n", sales).1, &["missing field `quantity`"]);
    let (_, rejected) = read("item_name,Quantity,QUANTITY\npen,2,40\n", sales);
    assert_causes(&rejected, &["`Quantity` and `QUANTITY` both match"]);
}

#[test]
fn an_integer_is_any_whole_decimal_number() {
    let integers = |folder: &Folder| FileSpout::csv::<(i64,)>(folder).separator(b';');
    let good = "n\n4.0\n-4.\n+4\n-0.0\n1e+05\n1.20E3\n400e-2\n9007199254740993.0\n";
    let (numbers, _) = read(good, integers);
    assert_eq!(numbers, [4, -4, 4, 0, 100_000, 1200, 4, 9_007_199_254_740_993].map(|number| (number,)));
    for (cell, cause) in [
        ("0x10", "invalid digit"),
        ("4.5", "not a whole number"),
        ("4.0000000000000000001", "not a whole number"),
        ("1e-1", "not a whole number"),
        ("1.23457E+15", "all of its digits"),
        ("1e30000", "not a whole number"),
        ("9223372036854775808.0", "too large"),
        ("1.000", "set `decimal_mark`"),
        ("1,200", "`thousands_separator`"),
        ("N/A", "`null_value`"),
        (".", "invalid digit"),
    ] {
        let (_, rejected) = read(format!("n\n{cell}\n"), integers);
        assert_causes(&rejected, &[cause]);
        assert!(rejected[0].cause.starts_with(&format!("column `n` holds `{cell}`")));
    }
}

#[test]
fn truth_values_and_variants_are_read_in_any_case() {
    #[derive(Debug, Deserialize, PartialEq)]
    enum Kind {
        Retail,
        Trade,
    }
    let content = "paid,kind\nTRUE,retail\nf,TRADE\nmaybe,Trade\n1,other\n";
    let (rows, rejected) = read(content, |folder| FileSpout::csv::<(bool, Kind)>(folder));
    assert_eq!(rows, [(true, Kind::Retail), (false, Kind::Trade)]);
    assert_causes(&rejected, &["`paid` holds `maybe`", "`kind` holds `other`: unknown variant"]);
}

#[test]
fn nested_and_flattened_types_take_their_cells() {
    #[derive(Debug, Deserialize, PartialEq)]
    struct Flat {
        id: u8,
        #[serde(flatten)]
        rest: BTreeMap<String, serde_json::Value>,
    }
    let (rows, _) = read("a,id,b,c,d\ntrue,1,-2,0.5,x\n", |folder| FileSpout::csv::<Flat>(folder));
    let rest = serde_json::from_str(r#"{"a":true,"b":-2,"c":0.5,"d":"x"}"#).unwrap();
    assert_eq!(rows, [Flat { id: 1, rest }]);
    let nested =
        |folder: &Folder| FileSpout::csv::<(char, (u8, Option<u8>), Vec<f32>)>(folder).without_header();
    assert_eq!(read("x,1,,2,3.5\n", nested).0, [('x', (1, None), vec![2.0, 3.5])]);
}

#[test]
fn a_type_without_field_names_finds_its_header_below_a_title() {
    let maps = |folder: &Folder| FileSpout::csv::<BTreeMap<String, String>>(folder);
    let pairs = |folder: &Folder| FileSpout::csv::<(String, String)>(folder);
    let row = BTreeMap::from([("a".to_owned(), "1,2,3".to_owned()), ("b".to_owned(), "x".to_owned())]);
    for top in
        ["", "sep=;\n", "\u{feff}\"sep=;\"\r\n", "Sales\n\n", "Sales;\n;\n", "Sales\nMarch\n\n", "# x\n"]
    {
        let content = format!("{top}a;b\n1,2,3;x\n");
        assert_eq!(read(&content, maps), (vec![row.clone()], vec![]), "{top}");
        assert_eq!(read(&content, pairs).0, [("1,2,3".to_owned(), "x".to_owned())], "{top}");
    }
    assert_eq!(read("a;b;\n1,2,3;x;\n", maps).0, [row]);
    // This may be one column, unless the type needs two.
    assert_causes(&read("Sales\na;b\n1;x\n", maps).1, &["`skip_lines`", "`skip_lines`"]);
    assert_eq!(read("Sales\na;b\n1;x\n", pairs).0, [("1".to_owned(), "x".to_owned())]);
    assert_eq!(read("note\n\na;b\n", |folder| FileSpout::csv::<String>(folder)).0, ["a;b"]);
    assert_eq!(read("note\na\n", |folder| maps(folder).follow()).0.len(), 1);
}
