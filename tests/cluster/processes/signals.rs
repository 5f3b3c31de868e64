use std::time::{Duration, Instant};

use super::members::{Members, PROCESSES};
use crate::support::eventually;

/// Takes each victim `away` and brings it `back`, while input comes and queries run.
fn disturb(
    test: &'static str,
    victims: &[usize],
    away: fn(&mut Members, usize),
    back: fn(&mut Members, usize),
) {
    let mut members = Members::start(test);
    let load = members.load();
    std::thread::scope(|scope| {
        let trouble = scope.spawn(|| {
            for &victim in victims {
                let others = (0..PROCESSES).filter(|&process| process != victim);
                let logged: Vec<_> = others.map(|other| (other, members.log(other).len())).collect();
                away(&mut members, victim);
                let began = Instant::now();
                for (other, before) in logged {
                    eventually("the probe fails", || members.is_ready(other) == Some(false));
                    eventually("the log names the victim", || {
                        members.log(other)[before..].contains(&format!("process {victim} at"))
                    });
                }
                assert!(began.elapsed() < Duration::from_secs(10), "it took {:?}", began.elapsed());

                back(&mut members, victim);
                let wanted = members.input.total();
                eventually("batches commit again", || members.total().is_some_and(|total| total > wanted));
                eventually("all are ready", || {
                    (0..PROCESSES).all(|process| members.is_ready(process) == Some(true))
                });
            }
        });
        while !trouble.is_finished() {
            load();
        }
    });
    members.count_more();
    assert!((0..PROCESSES).all(|process| !members.log(process).contains("panicked")));
}

#[test]
fn any_process_may_be_killed() {
    disturb(
        "processes::signals::any_process_may_be_killed",
        &[1, 0, 2, 0, 1, 2],
        Members::kill,
        Members::restart,
    );
}

fn freeze(members: &mut Members, process: usize) {
    members.signal(process, "STOP");
}

#[test]
fn a_frozen_process_rejoins_when_it_thaws() {
    let thaw = |members: &mut Members, process| members.signal(process, "CONT");
    disturb("processes::signals::a_frozen_process_rejoins_when_it_thaws", &[1, 0], freeze, thaw);
}

#[test]
fn a_frozen_process_may_be_replaced() {
    let replace = |members: &mut Members, process| {
        members.kill(process);
        members.restart(process);
    };
    disturb("processes::signals::a_frozen_process_may_be_replaced", &[0, 2], freeze, replace);
}
