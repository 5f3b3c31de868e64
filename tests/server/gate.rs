use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

use crate::PATIENCE;

/// Holds up the threads that come to it until it is opened, and counts them.
#[derive(Clone, Default)]
pub struct Gate(Arc<(Mutex<GateState>, Condvar)>);

#[derive(Default)]
struct GateState {
    open: bool,
    arrivals: usize,
}

impl Gate {
    pub fn pass(&self) {
        let mut state = self.0.0.lock();
        state.arrivals += 1;
        // Bounded, so that a test that fails with the gate shut still ends.
        self.0.1.wait_while_for(&mut state, |state| !state.open, PATIENCE);
    }

    pub fn open(&self) {
        self.0.0.lock().open = true;
        self.0.1.notify_all();
    }

    pub fn arrivals(&self) -> usize {
        self.0.0.lock().arrivals
    }
}
