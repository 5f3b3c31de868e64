//! Prints the result of a `SELECT`.

use std::io::{self, IsTerminal, Write};

use leister_formats::is_formula;
use unicode_width::UnicodeWidthStr;

use crate::read::{Heading, Kind, Texts, write_json};

/// A longer value sticks out of its column, and does not widen every row.
const WIDEST_COLUMN: usize = 200;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum Format {
    Table,
    Csv,
    Json,
}

impl Default for Format {
    fn default() -> Self {
        if io::stdout().is_terminal() { Self::Table } else { Self::Csv }
    }
}

impl Format {
    pub(super) fn print(
        self,
        headings: &[Heading],
        mut rows: impl Iterator<Item = Texts>,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        match self {
            Self::Table => table(headings, rows, out),
            Self::Csv => {
                let names = headings.iter().map(|heading| csv_field(&heading.name, Kind::Text));
                writeln!(out, "{}", Vec::from_iter(names).join(","))?;
                rows.try_for_each(|row| {
                    let fields = row.iter().zip(headings).map(|(text, heading)| {
                        text.as_ref().map_or_else(String::new, |text| csv_field(text, heading.kind))
                    });
                    writeln!(out, "{}", Vec::from_iter(fields).join(","))
                })
            }
            Self::Json => rows.try_for_each(|row| {
                let mut line = String::new();
                for (text, heading) in row.iter().zip(headings) {
                    line.push_str(if line.is_empty() { "" } else { "," });
                    write_json(Some(&heading.name), Kind::Text, &mut line);
                    line.push(':');
                    write_json(text.as_deref(), heading.kind, &mut line);
                }
                writeln!(out, "{{{line}}}")
            }),
        }
    }
}

/// Empty text is quoted, so that it differs from NULL. What a spreadsheet would run gets a `'`, as in the file sinks.
fn csv_field(text: &str, kind: Kind) -> String {
    let mark = if kind == Kind::Text && is_formula(text) { "'" } else { "" };
    if text.is_empty() || text.contains([',', '"', '\n', '\r']) {
        format!("\"{mark}{}\"", text.replace('"', "\"\""))
    } else {
        format!("{mark}{text}")
    }
}

/// A terminal would obey control characters.
fn printable(text: &str) -> String {
    text.chars().fold(String::new(), |mut shown, c| {
        if c.is_control() {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
        shown
    })
}

fn table(headings: &[Heading], rows: impl Iterator<Item = Texts>, out: &mut dyn Write) -> io::Result<()> {
    let names = Vec::from_iter(headings.iter().map(|heading| printable(&heading.name)));
    let shown =
        |row: Texts| Vec::from_iter(row.iter().map(|text| printable(text.as_deref().unwrap_or("NULL"))));
    let rows = Vec::from_iter(rows.map(shown));
    let width =
        |column: usize| rows.iter().chain([&names]).filter_map(|row| Some(row.get(column)?.width())).max();
    let widths = Vec::from_iter((0..names.len()).map(|column| width(column).unwrap_or(0).min(WIDEST_COLUMN)));
    let line = |row: &[String]| {
        let cells = row.iter().zip(headings).zip(&widths).map(|((text, heading), width)| {
            let gap = " ".repeat(width.saturating_sub(text.width()));
            if heading.kind == Kind::Number { format!(" {gap}{text} ") } else { format!(" {text}{gap} ") }
        });
        Vec::from_iter(cells).join("|").trim_end().to_owned()
    };
    writeln!(out, "{}", line(&names))?;
    writeln!(out, "{}", Vec::from_iter(widths.iter().map(|width| "-".repeat(width + 2))).join("+"))?;
    rows.iter().try_for_each(|row| writeln!(out, "{}", line(row)))?;
    writeln!(out, "({} {})", rows.len(), if rows.len() == 1 { "row" } else { "rows" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_the_sinks_mark_as_a_formula_is_marked() {
        for text in ["=1", "\u{a0}=1", "＝1", "+1"] {
            assert_eq!(csv_field(text, Kind::Text), format!("'{text}"));
        }
        assert_eq!(csv_field("\n=1", Kind::Text), "\"'\n=1\"");
        assert_eq!(csv_field("-1.5", Kind::Text), "-1.5");
    }
}
