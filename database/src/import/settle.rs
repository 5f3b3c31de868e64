//! Waits until no more rows can come at or below a value of the rising column.
//!
//! Numbers and times are drawn in order, but committed in any. Whoever has drawn one at or below a value that can be
//! read was at work when it was read. So once all that was open then has ended, those rows are complete.

use std::time::{Duration, Instant};

use leister_core::Error;

use crate::connection::{Connection, Stage};
use crate::feed::Sender;
use crate::table::{Column, Kind};

/// The coarsest that times are. So long after one was read, it is not drawn again.
const TICK: Duration = Duration::from_secs(1);
const WARN_AFTER: Duration = Duration::from_secs(3);

/// With `assumed`, it waits that long, and does not ask the server.
pub(super) fn settle<E>(
    connection: &mut dyn Connection,
    rising: &Column,
    assumed: Option<Duration>,
    sender: &Sender<E>,
) -> Result<(), Error> {
    if matches!(rising.kind, Kind::Instant | Kind::DateTime) {
        sender.sleep(TICK)?;
    }
    if let Some(length) = assumed {
        return sender.sleep(length);
    }
    let began = Instant::now();
    for stage in [Stage::Running, Stage::Written] {
        let mut awaited = connection.open_work(stage)?;
        while let Some(first) = awaited.first() {
            if began.elapsed() > WARN_AFTER {
                sender.warn(Some(format!("new rows wait for {first}, which may yet commit an earlier one")));
            }
            sender
                .sleep((began.elapsed() / 2).clamp(Duration::from_millis(5), Duration::from_millis(500)))?;
            let open = connection.open_work(stage)?;
            awaited.retain(|name| open.contains(name));
        }
    }
    sender.warn(None);
    Ok(())
}
