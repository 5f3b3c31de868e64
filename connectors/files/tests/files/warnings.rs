//! Collects the warnings that each test's thread logs.

use std::cell::RefCell;
use std::fmt::Debug;
use std::sync::Once;

use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

thread_local! {
    static WARNINGS: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

pub fn listen() {
    static LISTENING: Once = Once::new();
    LISTENING.call_once(|| tracing::subscriber::set_global_default(Collector).unwrap());
}

/// The warnings since the last call.
pub fn take() -> Vec<String> {
    WARNINGS.take()
}

#[track_caller]
pub fn assert_none() {
    assert_eq!(take(), [""; 0]);
}

#[track_caller]
pub fn assert_one(parts: &[&str]) {
    let all = take();
    assert!(matches!(&all[..], [one] if parts.iter().all(|part| one.contains(part))), "{all:?}");
}

struct Collector;

impl Subscriber for Collector {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        *metadata.level() == Level::WARN
    }

    fn event(&self, event: &Event<'_>) {
        event.record(&mut |_: &Field, text: &dyn Debug| {
            WARNINGS.with_borrow_mut(|all| all.push(format!("{text:?}")));
        });
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}
