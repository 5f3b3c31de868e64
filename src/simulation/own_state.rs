//! A [`State`] as a user would write it, whose partitions share one database.

use super::faults::Site;
use super::oracle::{Values, extend_trail};
use super::process::ProcessId;
use super::scenario::{KEYS, Tuple};
use super::sinks::pass_fence;
use super::world::world;
use crate::state::{State, StateCommit, StateRecover};
use crate::{Guarantee, Txid};

#[derive(Default)]
pub(super) struct OwnData {
    fence: u64,
    rows: [Row; KEYS as usize],
}

#[derive(Clone, Copy, Default)]
struct Row {
    txid: Txid,
    value: Option<u64>,
    previous: Option<u64>,
}

impl OwnData {
    pub(super) fn values(&self) -> Values {
        self.rows.map(|row| row.value)
    }
}

pub(super) struct OwnState {
    process: ProcessId,
    kind: Guarantee,
    commit: StateCommit,
}

impl OwnState {
    pub(super) fn new(process: ProcessId, kind: Guarantee) -> Self {
        Self { process, kind, commit: StateCommit::new(0, 0) }
    }

    pub(super) fn update(&self, tuples: Vec<Tuple>) -> anyhow::Result<()> {
        let StateCommit { txid, epoch, .. } = self.commit;
        world().durably(self.process, Site::OwnCommit, move |disk, world| {
            pass_fence(&mut disk.own.fence, epoch)?;
            disk.check_turn(world, txid);
            let before = disk.own.rows;
            for tuple in tuples {
                let old = before[usize::from(tuple.key)];
                let row = &mut disk.own.rows[usize::from(tuple.key)];
                if old.txid != txid {
                    row.txid = txid;
                    row.previous = old.value;
                    extend_trail(row.value.get_or_insert(0), tuple);
                }
            }
            Ok(())
        })
    }

    pub(super) fn get(&self, key: u8) -> anyhow::Result<Option<u64>> {
        let world = world();
        let own = &mut world.disk.borrow_mut().own;
        pass_fence(&mut own.fence, self.commit.epoch)?;
        Ok(own.rows[usize::from(key)].value)
    }
}

impl State for OwnState {
    fn guarantee(&self) -> Guarantee {
        self.kind
    }

    fn is_durable(&self) -> bool {
        true
    }

    fn survives_rescaling(&self) -> bool {
        true
    }

    fn recover(&mut self, context: &StateRecover) -> anyhow::Result<()> {
        let StateRecover { committed, epoch, .. } = *context;
        let undoes = self.kind == Guarantee::Opaque;
        self.commit.epoch = epoch;
        world().durably(self.process, Site::OwnRecovery, move |disk, _| {
            pass_fence(&mut disk.own.fence, epoch)?;
            let failed = disk.own.rows.iter_mut().filter(|row| undoes && row.txid > committed);
            failed.for_each(|row| (row.txid, row.value) = (committed, row.previous));
            Ok(())
        })
    }

    fn begin_commit(&mut self, context: &StateCommit) -> anyhow::Result<()> {
        self.commit = *context;
        Ok(())
    }
}
