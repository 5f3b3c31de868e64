use std::cell::Cell;

use tempfile::TempDir;

use super::*;

/// Processes that step in turn, by a clock that the test sets.
struct Rig {
    objects: Arc<dyn Objects>,
    now: Cell<Instant>,
    _folder: TempDir,
}

impl Rig {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let objects = crate::objects::open(folder.path().to_str().unwrap()).unwrap();
        Self { objects, now: Cell::new(Instant::now()), _folder: folder }
    }

    fn process(&self, id: u64) -> Arc<Leases> {
        Leases::new(Member { started: 0, id, address: format!("host:{id}") }, self.objects.clone())
    }

    /// Says whether the process holds the lease, after it has stepped for this long.
    fn run(&self, process: &Leases, time: Duration) -> bool {
        let end = self.now.get() + time;
        while self.now.get() <= end {
            let wait = process.step(|| self.now.get()).unwrap();
            self.now.set(self.now.get() + wait);
        }
        process.state.lock().trusted_until.is_some()
    }
}

#[test]
fn a_lease_is_taken_over_only_once_it_has_stayed_unchanged() {
    let rig = Rig::new();
    let [first, second] = [1, 2].map(|id| rig.process(id));
    for _ in 0..40 {
        assert!(rig.run(&first, Duration::ZERO));
        assert!(!rig.run(&second, RENEWAL));
    }
    assert!(rig.objects.list(FOLDER).unwrap().len() as u64 <= 2 * KEPT + 1);
    assert!(rig.run(&first, Duration::ZERO));
    assert!(!rig.run(&second, TERM - RENEWAL));
    assert!(rig.run(&second, 2 * RENEWAL));

    // The first thaws long after the number that it would write next has been deleted.
    rig.run(&second, 40 * RENEWAL);
    assert!(!rig.run(&first, Duration::ZERO));
    assert!(first.check(&first.own).unwrap_err().to_string().contains("host:2 has taken over"));
}

#[test]
fn a_lease_that_is_given_up_goes_to_process_1_first() {
    let rig = Rig::new();
    let [first, second, third] = [1, 2, 3].map(|id| rig.process(id));
    assert!(rig.run(&first, Duration::ZERO));
    first.publish([&first, &second, &third].map(|process| process.own.clone()).into());
    first.release().unwrap();
    assert!(!rig.run(&third, Duration::ZERO));
    assert!(rig.run(&second, Duration::ZERO));
    assert_eq!(second.current().unwrap().members.len(), 3);
}

#[test]
fn a_holder_that_has_vanished_is_waited_for_less() {
    let rig = Rig::new();
    let [first, second] = [1, 2].map(|id| rig.process(id));
    assert!(rig.run(&first, Duration::ZERO));
    second.note_vanished(&first.own);
    assert!(!rig.run(&second, RENEWAL));
    assert!(rig.run(&second, SHORT_TERM));
}

#[test]
fn a_holder_that_resigns_takes_the_lease_again_only_if_nobody_else_does() {
    let rig = Rig::new();
    let [first, second] = [1, 2].map(|id| rig.process(id));
    assert!(rig.run(&first, Duration::ZERO));
    first.resign();
    assert!(!rig.run(&first, RENEWAL));
    assert!(rig.run(&first, 8 * TERM));

    rig.now.set(Instant::now());
    first.resign();
    assert!(!rig.run(&first, Duration::ZERO));
    assert!(rig.run(&second, Duration::ZERO));
}

#[test]
fn a_damaged_lease_runs_out() {
    let rig = Rig::new();
    let process = rig.process(1);
    rig.objects.put(&name(7), b"{".to_vec()).unwrap();
    assert!(!rig.run(&process, TERM - RENEWAL));
    assert!(rig.run(&process, 2 * RENEWAL));
}

#[test]
fn a_stored_lease_is_read_and_written() {
    let member = r#"{"started":5,"id":1,"address":"host:1"}"#;
    let stored = format!(r#"{{"holder":{member},"members":[{member}]}}"#);
    let rig = Rig::new();
    rig.objects.put("leases/00000000000000000007", stored.clone().into_bytes()).unwrap();
    let process = rig.process(2);
    assert!(!rig.run(&process, Duration::ZERO));
    let lease = process.current().unwrap();
    assert_eq!(lease.holder, Some(Member { started: 5, id: 1, address: "host:1".to_owned() }));
    assert_eq!(serde_json::to_string(&lease).unwrap(), stored);
    assert_eq!(name(8), "leases/00000000000000000008");
}
