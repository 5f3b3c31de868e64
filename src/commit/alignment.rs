//! Keeps the spouts that feed one watermark together in event time, by the room that each gets in a batch.
//!
//! Only spouts with unread input wait, and only for one another. Each process aligns its own share of the input.

use std::collections::BTreeMap;
use std::sync::Arc;

use leister_dsl::__private::{AnyCut, NodeId, PartitionTime, Plan, SpoutId, Verb};

use crate::Txid;
use crate::spout::{Next, Pace, Shares};

/// A spout that waits gives a record after this many batches. One that gives nothing this often is not waited for.
const PATIENCE: u32 = 16;

/// The latest event times of each batch that has been processed, oldest first.
pub(crate) type EventTimes = Vec<(Txid, Vec<PartitionTime>)>;

pub(super) struct Alignment {
    /// By spout. `None` for one that feeds no watermark.
    members: Vec<Option<Member>>,
}

#[derive(Default)]
struct Member {
    /// The same for the spouts that advance together. `None` for one that stays out.
    group: Option<SpoutId>,
    pace: Arc<Pace>,
    has_unread: bool,
    reports_statuses: bool,
    may_idle: bool,
    /// Batches in a row in which it had no room.
    waits: u32,
    /// Batches in a row in which it had room, and gave nothing.
    misses: u32,
}

impl Member {
    fn is_catching_up(&self) -> bool {
        // Without statuses, a spout that waits would be taken for idle, and its tuples would be late.
        self.has_unread && self.misses < PATIENCE && (self.reports_statuses || !self.may_idle)
    }
}

/// Who is asked next for a part of a batch.
pub(super) enum Turn {
    Alone(SpoutId),
    Together(Group),
}

/// Spouts that pool their room.
pub(super) struct Group {
    pub spouts: Vec<SpoutId>,
    pub shares: Shares,
}

impl Alignment {
    /// `joins` says by spout whether it may be aligned with others.
    pub(super) fn new(plan: &Plan, joins: &[bool]) -> Self {
        let member = |(group, &joins): (Option<SpoutId>, &bool)| {
            group.map(|group| Member { group: joins.then_some(group), ..Member::default() })
        };
        Self { members: groups(plan).into_iter().zip(joins).map(member).collect() }
    }

    /// Forgets what was measured, since the spouts have gone back.
    pub(super) fn reset(&mut self) {
        for member in self.members.iter_mut().flatten() {
            *member = Member { group: member.group, ..Member::default() };
        }
    }

    pub(super) fn pace(&self, spout: SpoutId) -> Option<&Arc<Pace>> {
        self.members[spout].as_ref().map(|member| &member.pace)
    }

    pub(super) fn learn(&mut self, batches: &EventTimes) {
        for (txid, times) in batches {
            let mut by_spout = vec![BTreeMap::new(); self.members.len()];
            for PartitionTime { spout, partition, time, may_idle } in times {
                self.members[*spout].iter_mut().for_each(|member| member.may_idle |= may_idle);
                let latest = by_spout[*spout].entry(partition.as_str()).or_insert(*time);
                *latest = *time.max(latest);
            }
            for (member, times) in self.members.iter_mut().zip(by_spout) {
                member.iter_mut().for_each(|member| Arc::make_mut(&mut member.pace).processed(*txid, &times));
            }
        }
    }

    /// Keeps the order of `spouts`, but gathers those of a group that are catching up.
    pub(super) fn turns(&self, spouts: &[SpoutId]) -> Vec<Turn> {
        let catching_up = |spout: SpoutId| {
            let member = self.members[spout].as_ref().filter(|member| member.is_catching_up())?;
            member.group.zip(member.pace.estimate())
        };
        let mut groups = BTreeMap::<SpoutId, Vec<_>>::new();
        for &spout in spouts {
            if let Some((group, estimate)) = catching_up(spout) {
                groups.entry(group).or_default().push((spout, estimate));
            }
        }
        let turn = |&spout: &SpoutId| match catching_up(spout) {
            None => Some(Turn::Alone(spout)),
            Some((group, _)) => groups.remove(&group).map(|all| match all.len() {
                1 => Turn::Alone(spout),
                _ => Turn::Together(Group {
                    spouts: all.iter().map(|&(spout, _)| spout).collect(),
                    shares: Shares::new(all),
                }),
            }),
        };
        spouts.iter().filter_map(turn).collect()
    }

    /// The records that a spout gets even if it is ahead. A partition with no time holds the watermark until it is
    /// probed. And no spout waits for ever, since the slowest may never catch up.
    pub(super) fn extra(&self, spout: SpoutId) -> usize {
        let extra =
            |member: &Member| member.pace.records_to_probe_all().max(usize::from(member.waits >= PATIENCE));
        self.members[spout].as_ref().map_or(0, extra)
    }

    pub(super) fn has_unread(&self, spout: SpoutId) -> bool {
        self.members[spout].as_ref().is_some_and(|member| member.has_unread)
    }

    /// Notes a spout's part of a batch.
    pub(super) fn note(&mut self, spout: SpoutId, txid: Txid, had_room: bool, part: &mut AnyCut) {
        let Some(member) = &mut self.members[spout] else { return };
        let records = std::mem::take(&mut part.by_partition);
        member.reports_statuses |= !part.statuses.is_empty();
        let gave = !records.is_empty();
        Arc::make_mut(&mut member.pace).sent(txid, records, part.bytes, &part.statuses);
        // Without room, a spout may not look whether it has input.
        if had_room || gave {
            member.has_unread = part.next == Next::Now || part.backlog.is_some_and(|left| left > 0);
            member.misses = if gave { 0 } else { member.misses.saturating_add(1) };
            member.waits = 0;
        } else {
            member.waits = member.waits.saturating_add(1);
        }
    }
}

/// By spout, the first of the spouts that it shares a watermark with, directly or through others.
fn groups(plan: &Plan) -> Vec<Option<SpoutId>> {
    let is = |node: NodeId, verb| plan.nodes[node].verb == verb;
    let mut groups = vec![None; plan.spouts.len()];
    for watermark in (0..plan.nodes.len()).filter(|&node| is(node, Verb::Watermark)) {
        let sources = plan.ancestors(watermark).into_iter().filter(|&node| is(node, Verb::EventTime));
        let above: Vec<NodeId> = sources.flat_map(|source| plan.ancestors(source)).collect();
        let spouts = (0..groups.len()).filter(|&spout| above.contains(&plan.spouts[spout].node));
        let joined: Vec<SpoutId> = spouts.map(|spout| *groups[spout].get_or_insert(spout)).collect();
        let first = joined.iter().min().copied();
        for group in groups.iter_mut().filter(|group| group.is_some_and(|group| joined.contains(&group))) {
            *group = first;
        }
    }
    groups
}
