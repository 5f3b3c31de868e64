//! The spouts pass the conformance suite, and the suite fails a spout for each rule that it breaks.

use std::io::Cursor;

use leister::Guarantee;
use leister::spout::{Batch, FileSpout, Next, Open, Positions, Spout, StdinSpout};
use leister::testing::check_spout;

use crate::driver::{Folder, gzip, numbered, utf16, zstd};

#[test]
fn files_of_every_kind_conform() {
    let folder = Folder::new();
    let [a, b, c, d] = ["a", "b", "c", "d"].map(|prefix| numbered(prefix, 9));
    folder.write("a", a.replace('\n', "\r\n"));
    folder.write("b.gz", gzip(b.trim_end()));
    folder.write("c.zst", zstd(&c));
    folder.write("d", utf16(&format!("\u{feff}{d}")));
    let expected: Vec<_> = [a, b, c, d].concat().lines().map(String::from).collect();
    check_spout(|| folder.lines(), |line| line.to_string(), expected.clone()).unwrap();
    check_spout(|| folder.lines().follow(), |line| line.to_string(), expected).unwrap();
}

#[test]
fn csv_conforms() {
    let folder = Folder::new();
    let rows: Vec<_> = (0..12).map(|number| (number, format!("two\nlines {number}"))).collect();
    for (name, rows) in ["a", "b"].iter().zip(rows.chunks(6)) {
        let body: String = rows.iter().map(|(number, text)| format!("{number},\"{text}\"\n")).collect();
        folder.write(name, format!("number,text\n{body}"));
    }
    check_spout(|| FileSpout::csv::<(u32, String)>(&folder), |row| row, rows).unwrap();
}

#[test]
fn stdin_conforms() {
    let text = numbered("line", 30);
    let make = || StdinSpout::from_reader(Cursor::new(text.clone()));
    check_spout(make, |line| line.to_string(), text.lines().map(String::from)).unwrap();
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Flaw {
    None,
    StopsEarly,
    IgnoresRoom,
    StaysAheadWhenReopened,
    StartsAfresh,
    ForgivesDamage,
    ReadsEverythingInEachProcess,
    RepeatsBackwards,
}

/// The numbers below 20.
struct Numbers {
    flaw: Flaw,
    at: u32,
    opened: bool,
}

impl Numbers {
    fn add(&mut self, end: u32, backwards: bool, batch: &mut Batch<u32>) -> anyhow::Result<()> {
        let mut numbers: Vec<_> = (std::mem::replace(&mut self.at, end)..end).collect();
        if backwards {
            numbers.reverse();
        }
        if !numbers.is_empty() {
            batch.set_position("all", &end)?;
        }
        batch.add_tuples("all", numbers);
        Ok(())
    }
}

impl Spout for Numbers {
    type Item = u32;

    fn guarantee(&self) -> Guarantee {
        Guarantee::Transactional
    }

    fn open(&mut self, context: &Open<'_>) -> anyhow::Result<()> {
        let saved = context.positions.get("all");
        self.at = match self.flaw {
            Flaw::StaysAheadWhenReopened if self.opened => self.at,
            Flaw::StartsAfresh if !self.opened => 0,
            Flaw::ForgivesDamage => saved.ok().flatten().unwrap_or(0),
            flaw if context.process > 0 && flaw != Flaw::ReadsEverythingInEachProcess => 20,
            _ => saved?.unwrap_or(0),
        };
        self.opened = true;
        Ok(())
    }

    fn next_batch(&mut self, batch: &mut Batch<u32>) -> anyhow::Result<Next> {
        let last = if self.flaw == Flaw::StopsEarly { 19 } else { 20 };
        let room = if self.flaw == Flaw::IgnoresRoom { 2 } else { batch.room() as u32 };
        self.add(last.min(self.at + room), false, batch)?;
        Ok(if self.at == last { Next::Done } else { Next::Now })
    }

    fn repeat_batch(&mut self, end: &Positions, batch: &mut Batch<u32>) -> anyhow::Result<()> {
        self.add(end.get("all")?.unwrap_or(self.at), self.flaw == Flaw::RepeatsBackwards, batch)
    }
}

#[test]
fn the_suite_names_the_rule_that_a_spout_breaks() {
    let check = |flaw| check_spout(|| Numbers { flaw, at: 0, opened: false }, |number| number, 0..20);
    check(Flaw::None).unwrap();
    for (flaw, rule) in [
        (Flaw::StopsEarly, "19 was lost"),
        (Flaw::IgnoresRoom, "but room for 1"),
        (Flaw::StaysAheadWhenReopened, "opening again"),
        (Flaw::StartsAfresh, "resuming after batch 1"),
        (Flaw::ForgivesDamage, "unreadable positions"),
        (Flaw::ReadsEverythingInEachProcess, "two processes"),
        (Flaw::RepeatsBackwards, "repeating batch 1"),
    ] {
        let message = check(flaw).unwrap_err().to_string();
        assert!(message.contains(rule), "{flaw:?}: {message}");
    }
}
