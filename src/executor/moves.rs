use super::workers::StageId;

/// One step of one part of the engine, which the runtime would take on a thread of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Move {
    /// Begins an attempt.
    Recover,
    /// The coordinator handles one event.
    Coordinate,
    /// The feeder does one task.
    Feed,
    /// The feeder asks the spouts for a batch.
    Fetch,
    /// The writer does one task.
    Write,
    /// The follower with this index does a task that the writer does not wait for.
    Follow(usize),
    /// A worker does one slice of a stage.
    Work(StageId),
    /// Ends an attempt that has its result.
    End,
}
