use std::fmt;

macro_rules! verbs {
    ($($verb:ident $name:literal,)*) => {
        /// What a node does, as the user wrote it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Verb {
            $($verb,)*
        }

        impl Verb {
            /// For people. No rule and nothing stored depends on it.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$verb => $name,)*
                }
            }
        }
    };
}

verbs! {
    NewStream "new_stream",
    NewDrpcStream "new_drpc_stream",
    NewStaticState "new_static_state",
    Each "each",
    TryEach "try_each",
    EachWith "each_with",
    Map "map",
    TryMap "try_map",
    TryMapChunks "try_map_chunks",
    ShellBolt "shell_bolt",
    Filter "filter",
    FilterMap "filter_map",
    FlatMap "flat_map",
    Peek "peek",
    Shuffle "shuffle",
    LocalOrShuffle "local_or_shuffle",
    PartitionBy "partition_by",
    Partition "partition",
    Broadcast "broadcast",
    Global "global",
    BatchGlobal "batch_global",
    ParallelismHint "parallelism_hint",
    Aggregate "aggregate",
    PartitionAggregate "partition_aggregate",
    PersistentAggregate "persistent_aggregate",
    PersistentEach "persistent_each",
    PartitionPersist "partition_persist",
    Merge "merge",
    Cogroup "cogroup",
    Join "join",
    LeftJoin "left_join",
    RightJoin "right_join",
    OuterJoin "outer_join",
    FirstN "first_n",
    SortedBy "sorted_by",
    MinBy "min_by",
    MaxBy "max_by",
    Distinct "distinct",
    Sample "sample",
    Cartesian "cartesian",
    RetractStream "retract_stream",
    PersistentUpsert "persistent_upsert",
    IntoView "into_view",
    CorrectWith "correct_with",
    GroupBy "group_by",
    GroupEach "group_each",
    GroupByKey "group_by_key",
    StateQuery "state_query",
    BulkQuery "bulk_query",
    NewValuesStream "new_values_stream",
    CorrectFrom "correct_from",
    Sink "sink",
    Reply "reply",
    EventTime "event_time",
    ProcessingTime "processing_time",
    Watermark "watermark",
    Window "window",
    InOrder "in_order",
    JoinWithin "join_within",
    LeftJoinWithin "left_join_within",
    Dedup "dedup",
    Pattern "pattern",
    View "view",
    Regroup "regroup",
    Count "count",
    Sum "sum",
    Reduce "reduce",
    Top "top",
    Materialize "materialize",
    PersistentRows "persistent_rows",
    RangeQuery "range_query",
    PageQuery "page_query",
    DurableView "durable_view",
    RightJoinWithin "right_join",
    OuterJoinWithin "outer_join",
    JoinAsOf "join_as_of",
    PersistentJoin "persistent_join",
    SinkInParts "sink_in_parts",
}

impl fmt::Display for Verb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
