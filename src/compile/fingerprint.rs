//! The stored fingerprint of all that must stay the same while a batch waits to be repeated exactly.

use leister_dsl::__private::{Flow, Plan, Verb};

/// It depends only on what the user wrote, and must never change for the same topology. `rest` describes the states,
/// the spouts and the workers.
pub(super) fn fingerprint(plan: &Plan, rest: Vec<String>) -> u64 {
    let written = plan.nodes.iter().filter(|node| node.flow == Flow::Batches && !node.internal);
    let lines: Vec<String> = written.map(|node| stored_word(node.verb).to_owned()).chain(rest).collect();
    xxhash_rust::xxh3::xxh3_64(lines.join("\n").as_bytes()) >> 11
}

/// Frozen: a verb that is renamed keeps its word.
pub(crate) fn stored_word(verb: Verb) -> &'static str {
    match verb {
        Verb::NewStream => "new_stream",
        Verb::NewDrpcStream => "new_drpc_stream",
        Verb::NewStaticState => "new_static_state",
        Verb::Each => "each",
        Verb::TryEach => "try_each",
        Verb::EachWith => "each_with",
        Verb::Map => "map",
        Verb::TryMap => "try_map",
        Verb::TryMapChunks => "try_map_chunks",
        Verb::ShellBolt => "shell_bolt",
        Verb::Filter => "filter",
        Verb::FilterMap => "filter_map",
        Verb::FlatMap => "flat_map",
        Verb::Peek => "peek",
        Verb::Shuffle => "shuffle",
        Verb::LocalOrShuffle => "local_or_shuffle",
        Verb::PartitionBy => "partition_by",
        Verb::Partition => "partition",
        Verb::Broadcast => "broadcast",
        Verb::Global => "global",
        Verb::BatchGlobal => "batch_global",
        Verb::ParallelismHint => "parallelism_hint",
        Verb::Aggregate => "aggregate",
        Verb::PartitionAggregate | Verb::SinkInParts => "partition_aggregate",
        Verb::PersistentAggregate => "persistent_aggregate",
        Verb::PersistentEach => "persistent_each",
        Verb::PartitionPersist => "partition_persist",
        Verb::Merge => "merge",
        Verb::Cogroup => "cogroup",
        Verb::Join => "join",
        Verb::LeftJoin => "left_join",
        Verb::RightJoin => "right_join",
        Verb::OuterJoin => "outer_join",
        Verb::FirstN => "first_n",
        Verb::SortedBy => "sorted_by",
        Verb::MinBy => "min_by",
        Verb::MaxBy => "max_by",
        Verb::Distinct => "distinct",
        Verb::Sample => "sample",
        Verb::Cartesian => "cartesian",
        Verb::RetractStream => "retract_stream",
        Verb::PersistentUpsert => "persistent_upsert",
        Verb::IntoView => "into_view",
        Verb::CorrectWith => "correct_with",
        Verb::GroupBy => "group_by",
        Verb::GroupEach => "group_each",
        Verb::GroupByKey => "group_by_key",
        Verb::StateQuery => "state_query",
        Verb::BulkQuery => "bulk_query",
        Verb::NewValuesStream => "new_values_stream",
        Verb::CorrectFrom => "correct_from",
        Verb::Sink => "sink",
        Verb::Reply => "reply",
        Verb::EventTime => "event_time",
        Verb::ProcessingTime => "processing_time",
        Verb::Watermark => "watermark",
        Verb::Window => "window",
        Verb::InOrder => "in_order",
        Verb::JoinWithin => "join_within",
        Verb::LeftJoinWithin => "left_join_within",
        Verb::Dedup => "dedup",
        Verb::Pattern => "pattern",
        Verb::View => "view",
        Verb::Regroup => "regroup",
        Verb::Count => "count",
        Verb::Sum => "sum",
        Verb::Reduce => "reduce",
        Verb::Top => "top",
        Verb::Materialize => "materialize",
        Verb::PersistentRows => "persistent_rows",
        Verb::RangeQuery => "range_query",
        Verb::PageQuery => "page_query",
        Verb::DurableView => "durable_view",
        Verb::RightJoinWithin => "right_join_within",
        Verb::OuterJoinWithin => "outer_join_within",
        Verb::JoinAsOf => "join_as_of",
        Verb::PersistentJoin => "persistent_join",
    }
}

#[cfg(test)]
mod tests;
