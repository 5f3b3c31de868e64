//! Conditional writes to one map or several.
//!
//! Each lane has a copy of the fence's epoch. A transaction *writes* its lane, if that has the right epoch and sequence,
//! so it conflicts with a rising fence, and not with the other lanes. A write that is too large for a transaction
//! commits as a journal, which further transactions apply.

use leister_core::journal::{INLINE_NOTE, row_key};
use leister_core::remote::{chunks, describe};
use leister_core::store::{Changes, Fence, MapSpec, Record, Role, Write};
use leister_core::{Error, ErrorKind};
use mongodb::bson::{RawArrayBuf, RawBson, RawDocumentBuf, cstr, rawdoc};

use crate::client::{COMMAND_BYTES, Client};
use crate::document::{self, binary};
use crate::error::{DUPLICATE_KEY, Failure, damaged};
use crate::header::{FORMAT, Header, StoredLane};
use crate::names::{MAPS, Names, below};
use crate::parts::{Folder, Parts};
use crate::transaction::{Transaction, Writer};

/// A transaction must fit in a share of the server's cache, and end within a minute. These suit the smallest cache.
pub(crate) const TRANSACTION_ROWS: usize = 10_000;
const TRANSACTION_BYTES: usize = 2 << 20;

type Row<'a> = (&'a [u8], Option<Record<'a>>);

/// One map's share of a commit. Its write has one list of rows.
pub(crate) struct Share<'a> {
    pub spec: &'a MapSpec,
    pub names: &'a Names,
    pub write: Write<'a>,
}

/// What has been saved for a share before its transaction.
struct Staged {
    journal: Option<Parts>,
    long_note: Option<Parts>,
    had_long_note: bool,
}

pub(crate) fn commit(client: &Client, shares: &[Share<'_>]) -> Result<(), Failure> {
    let check = |share: &Share<'_>| {
        let header = Header::read(client, share.names)?;
        let sequence = header.lane(share.write.lane).map_or(0, |lane| lane.sequence);
        let checked = share.write.check(header.fence.unwrap_or_default(), sequence);
        checked.map_err(|error| if shares.len() > 1 { error.at(describe(share.spec)) } else { error })?;
        Ok::<_, Failure>(header)
    };
    let headers = shares.iter().map(check).collect::<Result<Vec<_>, _>>()?;

    let (mut rows_left, mut bytes_left) = (TRANSACTION_ROWS, TRANSACTION_BYTES);
    let mut staged = Vec::new();
    for (share, header) in shares.iter().zip(&headers) {
        let lane = header.lane(share.write.lane);
        if let Some(lane) = lane {
            finish(client, share.spec.role, share.names, share.write.epoch, lane)?;
        }
        let rows = &share.write.changes[0];
        let fits = rows.len() <= rows_left && rows.as_bytes().len() <= bytes_left;
        if fits {
            rows_left -= rows.len();
            bytes_left -= rows.as_bytes().len();
        }
        let id = share.names.lane(share.write.lane);
        let save = |folder: Folder, bytes| folder.save(client, share.write.sequence, bytes);
        let long_note = share.write.note.filter(|note| note.len() > INLINE_NOTE);
        staged.push(Staged {
            journal: (!fits).then(|| save(Folder::journals(&id), rows.as_bytes())).transpose()?,
            long_note: long_note.map(|note| save(Folder::notes(&id), note)).transpose()?,
            had_long_note: lane.is_some_and(|lane| lane.long_note.is_some()),
        });
    }

    let epoch = shares.iter().map(|share| share.write.epoch).min().unwrap_or(0);
    Writer { maps: shares.iter().map(|share| share.names).collect(), epoch }.transact(
        client,
        |transaction| {
            for (share, staged) in shares.iter().zip(&staged) {
                if !advance(transaction, share, staged)? {
                    check(share)?;
                    return Err(overtaken());
                }
            }
            for (share, _) in shares.iter().zip(&staged).filter(|(_, staged)| staged.journal.is_none()) {
                put(transaction, share.spec.role, share.names, &Vec::from_iter(share.write.iter()))?;
            }
            Ok(())
        },
    )?;

    for (Share { spec, names, write }, staged) in shares.iter().zip(&staged) {
        if let Some(journal) = &staged.journal {
            apply(
                client,
                spec.role,
                names,
                (write.epoch, write.lane, write.sequence + 1),
                journal,
                &write.changes[0],
            )?;
        }
        if write.note.is_some() && staged.had_long_note {
            Folder::notes(&names.lane(write.lane)).clear_before(client, write.sequence)?;
        }
    }
    Ok(())
}

/// What overtook a transaction has not reached a majority yet. The next try will see what it was.
fn overtaken() -> Failure {
    Failure { is_transient: true, ..Error::new(ErrorKind::Unavailable, "another write came first").into() }
}

/// Moves a lane to its next write, and tells whether it was at the expected one.
fn advance(transaction: &mut Transaction<'_>, share: &Share<'_>, staged: &Staged) -> Result<bool, Failure> {
    let Share { names, write, .. } = share;
    let epoch = write.epoch as i64;
    let or_null = |parts: &Option<Parts>| parts.as_ref().map_or(RawBson::Null, |it| it.to_document().into());
    let mut fields = rawdoc! {
        "lane": i64::from(write.lane),
        "sequence": write.sequence as i64 + 1,
        "journal": or_null(&staged.journal),
    };
    if let Some(note) = write.note {
        fields.append(cstr!("note"), binary(if staged.long_note.is_some() { &[] } else { note }));
        fields.append(cstr!("longNote"), or_null(&staged.long_note));
    }
    if write.iter().next().is_some() {
        fields.append(cstr!("filled"), write.iter().any(|(_, record)| record.is_some()));
    }
    let is_new = write.sequence == 0;
    if is_new {
        // A rising fence cannot touch a lane that is not there yet, so the two conflict on the fence itself.
        let touch = rawdoc! {
            "q": { "_id": names.fence(), "epoch": epoch },
            "u": { "$inc": { "lanes": 1 }, "$setOnInsert": { "format": FORMAT, "run": 0_i64 } },
            "upsert": epoch == 0,
        };
        if !update_own(transaction, touch)? {
            return Ok(false);
        }
    }
    let lane = rawdoc! { "_id": names.lane(write.lane), "epoch": epoch, "sequence": write.sequence as i64 };
    update_own(transaction, rawdoc! { "q": lane, "u": { "$set": fields }, "upsert": is_new })
}

/// Updates a fence or a lane. An upsert that finds another in its place has not matched.
fn update_own(transaction: &mut Transaction<'_>, statement: RawDocumentBuf) -> Result<bool, Failure> {
    match transaction.update(MAPS, statement) {
        Err(failure) if failure.code == Some(DUPLICATE_KEY) => Ok(false),
        outcome => outcome,
    }
}

fn size((key, record): &Row<'_>) -> usize {
    key.len() + record.map_or(0, |record| record.value.len() + record.previous.map_or(0, <[u8]>::len))
}

fn put(
    transaction: &mut Transaction<'_>,
    role: Role,
    names: &Names,
    rows: &[Row<'_>],
) -> Result<(), Failure> {
    let collection = names.collection.as_str();
    let (mut upserts, mut removals) = (Vec::new(), Vec::new());
    for &(key, record) in rows {
        let key = row_key(key)?;
        let Some(record) = record else {
            removals.push(key);
            continue;
        };
        upserts
            .push(rawdoc! { "q": { "_id": key }, "u": document::encode(role, key, record)?, "upsert": true });
    }
    for keys in chunks(&removals, usize::MAX, COMMAND_BYTES, |key| key.len()) {
        let filter = rawdoc! { "_id": { "$in": RawArrayBuf::from_iter(keys.iter().copied()) } };
        transaction.run(rawdoc! { "delete": collection, "deletes": [{ "q": filter, "limit": 0 }] })?;
    }
    for upserts in chunks(&upserts, usize::MAX, COMMAND_BYTES, |upsert| upsert.as_bytes().len()) {
        transaction.run(rawdoc! { "update": collection, "updates": RawArrayBuf::from_iter(upserts) })?;
    }
    Ok(())
}

/// Applies a lane's journal, in transactions that each depend on the lane's epoch and on its still having the journal.
fn apply(
    client: &Client,
    role: Role,
    names: &Names,
    (epoch, lane, sequence): (u64, u32, u64),
    journal: &Parts,
    rows: &Changes,
) -> Result<(), Failure> {
    let id = names.lane(lane);
    let rows = Vec::from_iter(rows.iter());
    let mut chunks = chunks(&rows, TRANSACTION_ROWS, TRANSACTION_BYTES, size).peekable();
    while let Some(rows) = chunks.next() {
        let touch = match chunks.peek() {
            Some(_) => rawdoc! { "$inc": { "journal.transactions": 1 } },
            None => rawdoc! { "$set": { "journal": RawBson::Null } },
        };
        let filter =
            rawdoc! { "_id": id.as_str(), "epoch": epoch as i64, "journal.path": journal.path.as_str() };
        Writer { maps: vec![names], epoch }.transact(client, |transaction| {
            if update_own(transaction, rawdoc! { "q": filter.clone(), "u": touch.clone() })? {
                return put(transaction, role, names, rows);
            }
            let fence = Header::read(client, names)?.fence.unwrap_or_default();
            Err(if fence.epoch > epoch { fence.refusal(epoch).into() } else { overtaken() })
        })?;
    }
    Folder::journals(&id).clear_before(client, sequence)
}

/// Applies the journal that a lane's writer left, if it left one.
fn finish(client: &Client, role: Role, names: &Names, epoch: u64, lane: &StoredLane) -> Result<(), Failure> {
    let Some(journal) = &lane.journal else { return Ok(()) };
    let Some(bytes) = journal.load(client)? else {
        let header = Header::read(client, names)?;
        let now = header.lane(lane.lane).and_then(|lane| lane.journal.as_ref());
        let is_lost = now.is_some_and(|now| now.path == journal.path);
        return if is_lost { Err(damaged("a committed write's journal is gone").into()) } else { Ok(()) };
    };
    apply(client, role, names, (epoch, lane.lane, lane.sequence), journal, &Changes::from_bytes(bytes)?)
}

pub(crate) fn raise_fence(client: &Client, role: Role, names: &Names, fence: Fence) -> Result<(), Failure> {
    let check = || match Header::read(client, names)?.fence.unwrap_or_default() {
        stored if stored.epoch >= fence.epoch => Err(Failure::from(stored.refusal(fence.epoch))),
        _ => Ok(()),
    };
    check()?;
    let epoch = fence.epoch as i64;
    let writer = Writer { maps: vec![names], epoch: fence.epoch };
    writer.transact(client, |transaction| {
        let raise = rawdoc! {
            "q": { "_id": names.fence(), "epoch": { "$lt": epoch } },
            "u": { "$set": { "format": FORMAT, "epoch": epoch, "run": fence.run as i64 } },
            "upsert": true,
        };
        if !update_own(transaction, raise)? {
            check()?;
            return Err(overtaken());
        }
        let (start, end) = below(&names.collection);
        let lanes = rawdoc! { "_id": { "$gt": start, "$lt": end } };
        update_own(transaction, rawdoc! { "q": lanes, "u": { "$set": { "epoch": epoch } }, "multi": true })
            .map(drop)
    })?;
    Header::read(client, names)?
        .lanes
        .iter()
        .try_for_each(|lane| finish(client, role, names, fence.epoch, lane))?;
    writer.forget_older_sessions(client)
}
