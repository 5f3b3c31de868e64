use super::hosts::{Hosts, on_three_hosts};
use crate::support::{assert_whole, eventually};

const ALL: [usize; 3] = [0, 1, 2];

/// The coordinator, and the two others.
fn roles(hosts: &Hosts) -> (usize, [usize; 2]) {
    let mut members = Vec::new();
    eventually("all three are members", || {
        members = hosts.members(0);
        members.len() == 3
    });
    (members[0], [members[1], members[2]])
}

#[test]
fn the_rest_carry_on_when_a_process_dies_with_its_disk() {
    on_three_hosts(|hosts| {
        let (coordinator, others) = roles(hosts);
        let host = hosts.kill_process_only(coordinator);
        hosts.lose_disk(coordinator);
        hosts.settle(&others);
        drop(host);
        hosts.start(3);
        hosts.settle(&[others[0], others[1], 3]);

        hosts.power_off(others[1]);
        hosts.lose_disk(others[1]);
        hosts.settle(&[others[0], 3]);
        hosts.start(others[1]);
    });
}

#[test]
fn the_job_resumes_after_all_hosts_have_lost_power_and_some_their_disks() {
    on_three_hosts(|hosts| {
        ALL.into_iter().for_each(|host| hosts.power_off(host));
        [0, 2].into_iter().for_each(|host| hosts.lose_disk(host));
        [2, 1].into_iter().for_each(|host| hosts.start(host));
    });
}

#[test]
fn a_frozen_process_is_left_behind_and_rejoins_without_an_old_answer() {
    on_three_hosts(|hosts| {
        for freezes_coordinator in [true, false] {
            let (coordinator, others) = roles(hosts);
            let victim = if freezes_coordinator { coordinator } else { others[0] };
            hosts.signal(victim, "STOP");
            hosts.settle(&Vec::from_iter(ALL.into_iter().filter(|&host| host != victim)));
            let mut seen = None;
            eventually("another answers", || {
                seen = hosts.total(others[1]);
                seen.is_some()
            });
            hosts.signal(victim, "CONT");
            eventually("it answers", || {
                hosts.total(victim).inspect(|&total| assert!(Some(total) >= seen)).is_some()
            });
            hosts.settle(&ALL);
        }
    });
}

#[test]
fn only_the_side_with_the_lease_carries_on_in_a_partition() {
    on_three_hosts(|hosts| {
        let (coordinator, others) = roles(hosts);
        others.iter().for_each(|&other| hosts.set_partition(coordinator, other, true));
        eventually("some side carries on", || ALL.iter().any(|&host| hosts.members(host).len() < 3));
        // On a slow machine, the lease may run out meanwhile.
        let keeps_it = hosts.members(coordinator).len() < 3;
        hosts.settle(if keeps_it { std::slice::from_ref(&coordinator) } else { &others });
        assert_eq!(hosts.total(if keeps_it { others[0] } else { coordinator }), None);
        others.iter().for_each(|&other| hosts.set_partition(coordinator, other, false));
    });
}

#[test]
fn of_two_that_cannot_reach_each_other_the_younger_stays_out() {
    on_three_hosts(|hosts| {
        let (coordinator, [one, other]) = roles(hosts);
        hosts.set_partition(one, other, true);
        hosts.settle(&[coordinator, one.min(other)]);
        hosts.set_partition(one, other, false);
    });
}

#[test]
fn the_rest_carry_on_without_a_process_that_cannot_reach_the_checkpoints() {
    on_three_hosts(|hosts| {
        for hits_coordinator in [true, false] {
            let (coordinator, others) = roles(hosts);
            let victim = if hits_coordinator { coordinator } else { others[0] };
            hosts.set_store_outage(victim, true);
            hosts.settle(&Vec::from_iter(ALL.into_iter().filter(|&host| host != victim)));
            hosts.set_store_outage(victim, false);
            hosts.settle(&ALL);
        }
    });
}

#[test]
fn a_coordinator_that_froze_alone_gives_no_old_answer() {
    on_three_hosts(|hosts| {
        let (coordinator, others) = roles(hosts);
        others.iter().for_each(|&other| hosts.kill(other));
        hosts.settle(&[coordinator]);
        hosts.signal(coordinator, "STOP");
        hosts.start(3);
        hosts.settle(&[3]);
        let wanted = hosts.input.total();
        eventually("the new coordinator is further", || hosts.total(3) > Some(wanted));
        // The queries wait in its socket, and are the first things that it sees.
        let ask = |_| {
            let mut connection = harness::http::Client::new(hosts.http(coordinator));
            connection.begin_get("/drpc/totals/all");
            connection
        };
        let waiting = [(); 4].map(ask);
        hosts.signal(coordinator, "CONT");
        for mut connection in waiting {
            let rows: Vec<(u64, u64)> = serde_json::from_str(connection.reply().ok()).unwrap();
            assert!(assert_whole(&rows) > wanted);
        }
    });
}
