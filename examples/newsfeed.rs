//! Each user's timeline: the posts of those whom the user followed at the time. The input is JSON Lines, in order.

use std::process::ExitCode;

use leister::cli::{FileFlags, Program};
use leister::prelude::*;
use serde::{Deserialize, Serialize};

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/samples/newsfeed.jsonl");
const PAGE: usize = 10;

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Event {
    Follow { user: Text, target: Text },
    Unfollow { user: Text, target: Text },
    Post { id: u64, user: Text },
}

fn main() -> anyhow::Result<ExitCode> {
    let flags = FileFlags::parse().or_input(SAMPLE);
    let topology = Topology::new("newsfeed");
    let input = flags.input(FileSpout::json_lines::<Event>)?;
    let (events, bad) = topology.new_stream_with_rejects("events", input);

    let by_author = events.group_by(|event| match event {
        Event::Follow { target, .. } | Event::Unfollow { target, .. } => target.clone(),
        Event::Post { user, .. } => user.clone(),
    });
    let (_, deliveries) =
        by_author.persistent_rows("followers", Opaque::with_log(), |_, followers, event, out| match event {
            Event::Follow { user, .. } => _ = followers.insert(&user, &()),
            Event::Unfollow { user, .. } => _ = followers.remove(&user),
            Event::Post { id, .. } => out.emit_all(followers.iter().map(|(follower, ())| (follower, id))),
        });
    let (timelines, _) = deliveries.group_by_key().persistent_rows::<u64, (), ()>(
        "timelines",
        Opaque::with_log(),
        |_, timeline, id, _| _ = timeline.insert(&id, &()),
    );

    let (pages, _) = topology.new_drpc_stream("timeline").try_map(|args| match args.trim().split_once(' ') {
        Some((user, before)) => before.trim().parse().map(|before| (Text::from(user), Some(before))),
        None => Ok((args.trim().into(), None)),
    });
    let pages = pages.range_query(&timelines, |(user, before)| {
        (user.clone(), before.map_or(RowRange::all(), |id: u64| RowRange::of(..id)).reversed().limit(PAGE))
    });
    pages.flat_map(|(_, posts)| posts).map(|(id, ())| id).reply();

    Program::new(&flags, topology).report(bad).run_and_print(|client, out| {
        let mut rows = client.scan_rows(&timelines, RowRange::all().reversed().limit(PAGE)).wait()?.value;
        rows.sort();
        for (user, posts) in rows {
            let ids: Vec<_> = posts.iter().map(|(id, ())| id.to_string()).collect();
            writeln!(out, "{user}\t{}", ids.join(","))?;
        }
        Ok(())
    })
}
