//! What the coordinator does: it keeps the ledger, shows the files that have committed, and recovers.
//!
//! Nothing is shown or deleted before a note says so. A run that has been taken over can write no more notes, and what
//! its last one says can be done twice to no effect. A commit that only adds segments needs no note.

use std::sync::atomic::AtomicBool;

use leister_core::sink::{Close, Delivery, Publish, Recover, Sink, Stage};
use leister_core::{Error, ErrorKind, Txid};
use serde::{Deserialize, Serialize};

use super::backlog::Backlog;
use super::calls::{WIDTH, retry, side_by_side};
use super::join::Joiner;
use super::layout::{Layout, SegmentId};
use super::ledger::{Ledger, Part};
use super::notes::{Note, RACES, contested, explain, fenced};
use super::segment::Segments;
use super::settings::Settings;
use super::worker::Workers;

/// The most large files that are written at once, at a recovery or a stop.
const MAX_LANES: usize = 8;

/// The indexes of so many segments are read at a time.
const INDEXES: usize = 256;

pub(super) struct Publisher {
    settings: Settings,
    workers: Workers,
    /// What is wrong with the settings.
    refusal: Option<Error>,
    output: Option<Output>,
}

/// What the batch log keeps of a commit, while some rows do not show.
#[derive(Serialize, Deserialize)]
struct Outbox {
    /// The txid of the ledger in the last note.
    noted: Txid,
    /// How many segments have committed since.
    segments: usize,
    /// What the next note is to hold, if this commit has something to show.
    ledger: Option<Ledger>,
}

/// The sink, while this attempt owns it.
struct Output {
    settings: Settings,
    layout: Layout,
    /// Its ledger runs ahead of what is written.
    note: Note,
    unnoted: usize,
    /// The last commit that had rows.
    last_rows: Txid,
    watermark: i64,
    spent: Vec<String>,
}

impl Publisher {
    pub fn new(settings: Settings, workers: Workers, refusal: Option<Error>) -> Self {
        Self { settings, workers, refusal, output: None }
    }

    fn output(&mut self) -> Result<&mut Output, Error> {
        self.output.as_mut().ok_or_else(|| Error::new(ErrorKind::Stopped, "the sink is not open"))
    }
}

impl Sink<String> for Publisher {
    fn delivery(&self) -> Delivery {
        Delivery::ExactlyOnce
    }

    fn recover(&mut self, context: &Recover<'_>) -> anyhow::Result<()> {
        self.refusal.clone().map_or(Ok(()), Err)?;
        self.output = None;
        self.workers.drop_before(context.epoch);
        let layout = Layout::new(&self.settings.place, context.name);
        let recovered = Output::recover(&self.settings, &layout, context);
        self.output = Some(recovered.map_err(|error| explain(&layout, context.epoch, error))?);
        Ok(())
    }

    fn stage(&mut self, parts: Vec<String>, context: &mut Stage) -> anyhow::Result<()> {
        let parts = parts.iter().map(|part| serde_json::from_str(part)).collect::<Result<_, _>>()?;
        if let Some(outbox) = self.output()?.stage(parts, context) {
            rmp_serde::encode::write(&mut context.outbox, &outbox)?;
        }
        Ok(())
    }

    fn publish(&mut self, _: &Publish<'_>) -> anyhow::Result<()> {
        let output = self.output()?;
        if output.note.ledger.has_something_to_show() {
            output.settle()?;
        }
        Ok(())
    }

    fn close(&mut self, _: &Close) -> anyhow::Result<()> {
        self.workers.stop();
        let Some(mut output) = self.output.take() else { return Ok(()) };
        Ok(output.close().map_err(|error| explain(&output.layout, output.note.epoch, error))?)
    }
}

impl Output {
    fn recover(settings: &Settings, layout: &Layout, context: &Recover<'_>) -> Result<Self, Error> {
        let unpacked = (!context.outbox.is_empty()).then(|| rmp_serde::from_slice::<Outbox>(context.outbox));
        let outbox = unpacked.transpose().map_err(|_| {
            let problem =
                "has rows of another kind of sink in the last commit; stop the job cleanly before it changes";
            layout.error(ErrorKind::Mismatch, problem)
        })?;
        let mut note = take_over(layout, context, outbox.as_ref())?;
        let (run, committed) = (note.number, context.committed.txid);
        let segments = Segments::list(layout, note.ledger.run, None)?;
        let has_same_run = note.ledger.epoch == context.committed.epoch;
        if has_same_run && note.ledger.txid < committed {
            catch_up(layout, &mut note.ledger, committed, outbox, &segments)?;
        }
        let (settings, layout) = (settings.clone(), layout.clone());
        let mut output =
            Self { settings, layout, note, unnoted: 0, last_rows: 0, watermark: i64::MIN, spent: Vec::new() };
        output.join_the_rest(&segments, run)?;
        let ledger = &mut output.note.ledger;
        (ledger.epoch, ledger.run) = (context.epoch, run);
        if ledger.txid > committed {
            rewind(ledger, context, &output.settings);
        }
        output.settle()?;
        output.layout.clean_up_before(run)?;
        Ok(output)
    }

    fn stage(&mut self, parts: Vec<Part>, context: &Stage) -> Option<Outbox> {
        let txid = context.id.txid;
        let latest = || parts.iter().filter(|part| part.txid == txid).filter_map(|part| part.progress);
        let untimed = if context.end_of_input { i64::MAX } else { i64::MIN };
        let complete = latest().map(|progress| progress.complete).min().unwrap_or(untimed);
        self.watermark = latest().map(|progress| progress.watermark).min().unwrap_or(untimed);

        let ledger = &mut self.note.ledger;
        for part in parts {
            if part.has_segment {
                (self.unnoted, self.last_rows) = (self.unnoted + 1, txid);
            }
            self.spent
                .extend(ledger.absorb(part).into_iter().map(|id| self.layout.segment_key(ledger.run, id)));
        }
        if self.settings.markers {
            ledger.mark(complete);
        }
        let mut outbox = Outbox { noted: ledger.txid, segments: self.unnoted, ledger: None };
        if ledger.has_something_to_show() {
            (ledger.txid, self.unnoted) = (txid, 0);
            outbox.ledger = Some(ledger.clone());
        }
        (outbox.ledger.is_some() || !ledger.workers.is_empty()).then_some(outbox)
    }

    fn close(&mut self) -> Result<(), Error> {
        let run = self.note.ledger.run;
        self.note.ledger.txid = self.note.ledger.txid.max(self.last_rows);
        let layout = self.layout.clone();
        self.join_the_rest(&Segments::list(&layout, run, None)?, run)?;
        self.settle()?;
        layout.clean_up_before(run + 1)
    }

    /// Seals files for all the rows that wait, whichever workers had them.
    fn join_the_rest(&mut self, segments: &Segments<'_>, run: u64) -> Result<(), Error> {
        let ledger = &mut self.note.ledger;
        let workers = std::mem::take(&mut ledger.workers);
        let ids = workers.iter().flat_map(|(&worker, waiting)| {
            waiting.segments.iter().map(move |&txid| SegmentId { txid, worker })
        });
        let mut ids = Vec::from_iter(ids);
        ids.sort_unstable();
        let mut backlog = Backlog::default();
        for some in ids.chunks(INDEXES) {
            for (group, piece) in
                side_by_side(some, WIDTH, |&id| segments.pieces_of(id))?.into_iter().flatten()
            {
                let SegmentId { txid, worker } = piece.segment;
                if workers[&worker].joined.get(&group.path).is_none_or(|&through| txid > through) {
                    backlog.add(group, piece, 0, i64::MIN);
                }
            }
        }
        backlog.sort_by_header();
        let Settings { format, roll_bytes, markers, .. } = &self.settings;
        let (layout, shift, stop) = (&self.layout, ledger.shift, &AtomicBool::new(false));
        let lanes = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_LANES));
        let drafts = backlog.take(*roll_bytes, |_| true);
        ledger.files.extend(Joiner { layout, format, segments, run, shift, stop }.join(&drafts, lanes)?);
        if *markers {
            ledger.mark(self.watermark);
        }
        Ok(())
    }

    /// Notes the ledger, shows what it owes, and notes that too.
    fn settle(&mut self) -> Result<(), Error> {
        self.write_note()?;
        let (layout, ledger) = (&self.layout, &mut self.note.ledger);
        if ledger.has_something_to_show() {
            side_by_side(&std::mem::take(&mut ledger.files), WIDTH, |file| {
                retry(|| layout.storage.show(&layout.key(&file.path), &file.upload))
            })?;
            side_by_side(&std::mem::take(&mut ledger.markers), WIDTH, |partition| {
                retry(|| layout.storage.create(&layout.key(&format!("{partition}_SUCCESS")), Vec::new()))
            })?;
            self.write_note()?;
        }
        self.layout.delete(&std::mem::take(&mut self.spent))
    }

    fn write_note(&mut self) -> Result<(), Error> {
        if self.note.write(&self.layout)? { Ok(()) } else { Err(fenced(&self.layout)) }
    }
}

/// Checks that the sink's record goes with the log, and fences older runs.
fn take_over(layout: &Layout, context: &Recover<'_>, outbox: Option<&Outbox>) -> Result<Note, Error> {
    let refuse = |problem: &str| {
        let remedy = "restore the folder and the batch log that go together, or give the sink a new name";
        Err(layout.error(ErrorKind::Mismatch, &format!("{problem}; {remedy}")))
    };
    let committed = context.committed;
    for _ in 0..RACES {
        let (number, ledger) = match Note::latest(layout)? {
            None if layout.has_files()? => {
                return refuse("finds files that this batch log is not known to have written");
            }
            None if outbox.is_some() && !context.restored => {
                return refuse(&format!(
                    "has lost its hidden folder, with rows up to batch {}",
                    committed.txid
                ));
            }
            None => (0, Ledger::default()),
            Some(Note { log_id, ledger, number, .. }) if log_id != context.log_id => {
                if ledger.txid > 0
                    || ledger.shift > 0
                    || outbox.is_some()
                    || !layout.list(&layout.staged())?.is_empty()
                {
                    return refuse(
                        "finds the output of another batch log (without a `data_dir` or a store, each run has its own)",
                    );
                }
                (number, Ledger::default())
            }
            Some(Note { ledger, .. }) if ledger.txid > committed.txid && !context.restored => {
                let (published, committed) = (ledger.txid, committed.txid);
                return refuse(&format!(
                    "has published batch {published}, but the log has only committed {committed}"
                ));
            }
            Some(note) if note.epoch > context.epoch => return Err(fenced(layout)),
            Some(Note { ledger, number, .. }) => {
                // A restored log may have started an empty folder, and been cut off before it had a ledger.
                let is_new = context.restored && ledger.epoch == 0;
                if !is_new
                    && outbox
                        .is_some_and(|outbox| (ledger.epoch, ledger.txid) < (committed.epoch, outbox.noted))
                {
                    return refuse(&format!("finds its hidden folder older than batch {}", committed.txid));
                }
                (number, ledger)
            }
        };
        let mut note = Note::after(number, context.log_id, context.epoch, ledger);
        if note.write(layout)? {
            return Ok(note);
        }
    }
    Err(contested(layout))
}

/// Brings a ledger up to the last commit of its run.
fn catch_up(
    layout: &Layout,
    ledger: &mut Ledger,
    committed: Txid,
    outbox: Option<Outbox>,
    segments: &Segments<'_>,
) -> Result<(), Error> {
    let expected =
        outbox.as_ref().filter(|outbox| outbox.noted == ledger.txid).map_or(0, |outbox| outbox.segments);
    if let Some(next) = outbox.and_then(|outbox| outbox.ledger) {
        *ledger = next;
        return Ok(());
    }
    let found =
        Vec::from_iter(segments.listed.keys().filter(|id| (ledger.txid + 1..=committed).contains(&id.txid)));
    if found.len() < expected {
        return Err(layout.damaged(&format!("{}{}-*.rows", layout.staged(), ledger.run)));
    }
    for id in found {
        ledger.workers.entry(id.worker).or_default().segments.push(id.txid);
        ledger.txid = id.txid;
    }
    Ok(())
}

/// Goes back to the last commit of a restored log, and numbers later ones after all that has been written.
fn rewind(ledger: &mut Ledger, context: &Recover<'_>, settings: &Settings) {
    let (published, committed) = (ledger.txid, context.committed.txid);
    let (superseded, highest) = (committed + 1 + ledger.shift, published + ledger.shift);
    (ledger.txid, ledger.shift) = (committed, highest - committed);
    tracing::warn!(
        "sink `{}` repeats the rows of batches {} to {published}, in the files of {} from number {} on; they \
         replace the rows with a `_txid` from {superseded} to {highest}",
        context.name,
        committed + 1,
        settings.place,
        highest + 1,
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The outbox has structs as lists, so the order of their fields counts.
    #[test]
    fn a_stored_outbox_and_note_have_the_same_ledger() {
        let outbox: &[u8] = b"\x93\x09\x0a\x98\x01\x02\x03\x04\x81\x05\x92\x91\x06\x81\xa2p/\x07\
            \x91\x93\x92\xa2q/\x08\xa3q/x\xa1u\x91\xa2r/\x81\xa2s/\x0b";
        let note = concat!(
            r#"{"format":1,"log_id":12,"epoch":13,"ledger":{"txid":1,"epoch":2,"run":3,"shift":4,"#,
            r#""workers":{"5":{"segments":[6],"joined":{"p/":7}}},"#,
            r#""files":[{"partition":{"path":"q/","end":8},"path":"q/x","upload":"u"}],"#,
            r#""markers":["r/"],"unmarked":{"s/":11}}}"#,
        );
        let Outbox { noted, segments, ledger } = rmp_serde::from_slice(outbox).unwrap();
        assert_eq!((noted, segments), (9, 10));
        assert_eq!(serde_json::to_string(&Note::after(0, 12, 13, ledger.unwrap())).unwrap(), note);
        let ledger = Some(serde_json::from_str::<Note>(note).unwrap().ledger);
        assert_eq!(rmp_serde::to_vec(&Outbox { noted, segments, ledger }).unwrap(), outbox);
    }
}
