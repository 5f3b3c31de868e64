use std::cell::RefCell;
use std::rc::Rc;

use super::{AnyOutlet, Mailbox, Outlet, Poster, Step, Wiring, unbox};
use crate::plan::NodeId;

/// What the engine needs to do with a stream without knowing its tuples' type.
#[derive(Clone, Copy)]
pub struct StreamType {
    /// An outlet that drops its tuples.
    pub discard: fn() -> AnyOutlet,
    /// Another way into an outlet. The original is replaced by one that is shared.
    pub share: fn(&mut AnyOutlet) -> AnyOutlet,
    /// An outlet that keeps tuples for a node of a later stage on this worker.
    pub hold: fn(&mut Wiring<'_>, NodeId) -> AnyOutlet,
    /// Has the node pass what was kept for it to an outlet.
    pub release: fn(&mut Wiring<'_>, AnyOutlet),
    /// An outlet that feeds two. Only a stream that was cloned has one.
    pub tee: Option<fn(AnyOutlet, AnyOutlet) -> AnyOutlet>,
}

fn erase<T: 'static>(outlet: impl FnMut(T) + 'static) -> AnyOutlet {
    Box::new(Box::new(outlet) as Outlet<T>)
}

impl StreamType {
    pub fn of<T: Send + 'static>() -> Self {
        Self {
            discard: || erase(drop::<T>),
            share: share::<T>,
            hold: hold::<T>,
            release: release::<T>,
            tee: None,
        }
    }

    pub fn allow_forks<T: Clone + 'static>(&mut self) {
        self.tee = Some(|first, second| {
            let mut first = unbox::<Outlet<T>>(first);
            let mut second = unbox::<Outlet<T>>(second);
            erase(move |tuple: T| {
                first(tuple.clone());
                second(tuple);
            })
        });
    }
}

fn share<T: 'static>(outlet: &mut AnyOutlet) -> AnyOutlet {
    let shared = Rc::new(RefCell::new(unbox::<Outlet<T>>(std::mem::replace(outlet, Box::new(())))));
    let handle = move |tuple: T| shared.borrow_mut()(tuple);
    *outlet = erase(handle.clone());
    erase(handle)
}

fn hold<T: Send + 'static>(wiring: &mut Wiring<'_>, to: NodeId) -> AnyOutlet {
    let worker = wiring.env().site.worker;
    let poster = Rc::new(RefCell::new(Poster::<T>::local(wiring.probe(), to)));
    let flushed = poster.clone();
    wiring.operator(move || {
        flushed.borrow_mut().flush();
        Ok(Step::Done)
    });
    erase(move |tuple| poster.borrow_mut().post(worker, tuple))
}

fn release<T: Send + 'static>(wiring: &mut Wiring<'_>, outlet: AnyOutlet) {
    let mailbox = Mailbox::<Vec<T>>::new(wiring.probe(), None);
    let mut outlet = unbox::<Outlet<T>>(outlet);
    wiring.operator(move || {
        let Some(tuples) = mailbox.next_local() else { return Ok(Step::Done) };
        tuples.into_iter().for_each(&mut outlet);
        Ok(Step::More)
    });
}
