use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::*;

/// A word count on one worker, which the function `stall` holds at the gate.
fn stalling(gate: &Gate, adjust: impl FnOnce(Config) -> Config) -> Serving {
    let topology = word_count(&pets());
    let gate = gate.clone();
    topology.new_drpc_stream("stall").map(move |_| gate.pass()).map(|()| 1).reply();
    serve(topology, |config| adjust(config.workers(1)))
}

fn send_stalls(serving: &Serving, count: usize) -> Vec<Client> {
    let mut clients: Vec<_> = (0..count).map(|_| Client::new(serving.addr)).collect();
    clients.iter_mut().for_each(|client| _ = client.begin_get("/drpc/stall"));
    clients
}

#[test]
fn queries_past_their_deadline_get_504_and_those_still_queued_never_run() {
    let gate = Gate::default();
    let serving = stalling(&gate, |config| config.query_timeout(Duration::from_millis(200)));
    eventually("a query is running", || {
        get(serving.addr, "/drpc/stall").assert_failed(504, "SERVER_TIMEOUT", "Timed Out");
        gate.arrivals() == 1
    });
    for mut client in send_stalls(&serving, 100) {
        client.reply().assert_failed(504, "SERVER_TIMEOUT", "Timed Out");
    }
    gate.open();
    eventually("queries are answered again", || get(serving.addr, "/drpc/words").status == 200);
    assert_eq!(gate.arrivals(), 1);
}

#[test]
fn a_full_queue_gets_503_at_once() {
    let gate = Gate::default();
    let serving = stalling(&gate, |config| config.max_queued_queries(4));
    let clients = send_stalls(&serving, 100);
    eventually("the rest are turned away", || serving.running.client().metrics().queries_failed == 96);
    assert_eq!(get(serving.addr, "/healthz").status, 200);
    gate.open();
    let replies = clients.into_iter().map(|mut client| client.reply());
    let (answered, refused): (Vec<_>, Vec<_>) = replies.partition(|reply| reply.status == 200);
    assert_eq!(answered.len(), 4);
    refused.iter().for_each(|reply| reply.assert_failed(503, "SERVER_SHUTDOWN", "Overloaded"));
}

#[test]
fn a_flood_of_queries_does_not_starve_commits() {
    let input = pets();
    let serving = serve(word_count(&input), |config| config);
    let done = AtomicBool::new(false);
    let heavy = "cat ".repeat(500);
    let deadline = std::time::Instant::now() + PATIENCE;
    std::thread::scope(|scope| {
        for _ in 0..16 {
            scope.spawn(|| {
                let mut client = Client::new(serving.addr);
                while !done.load(Ordering::Relaxed) {
                    assert!(std::time::Instant::now() < deadline, "commits waited for the flood to end");
                    client.post("/drpc/words", &heavy).ok();
                }
            });
        }
        eventually("the flood has begun", || serving.running.client().metrics().queries_answered > 32);
        for round in 1..=5 {
            input.flow_until(round * 3000);
            wait_for_cats(serving.addr, round * 6000);
        }
        done.store(true, Ordering::Relaxed);
    });
}
