//! Querying open windows, whatever their records look like.

use std::cell::RefCell;
use std::fmt;
use std::rc::Rc;
use std::sync::Arc;

use super::Window;
use crate::exec::{Step, Wiring};
use crate::plan::{Draft, Mail, StateId};
use crate::state::{MapGet, MapScan, MapState, Query, Shard, SnapshotGet, shard};
use crate::{Data, Error, Key, Stream, Txid, Value};

/// The windows that have tuples and have not closed, for [`state_query`](Stream::state_query).
///
/// | Query | Takes | Gives |
/// |---|---|---|
/// | [`MapGet`] | a key | `(key, Vec<(Window, V)>)`, earliest window first |
/// | [`SnapshotGet`], for global windows | any tuple | `(tuple, Vec<(Window, V)>)` |
/// | [`MapScan`] | any tuple | `(tuple, key, Window, V)` for every key and window |
///
/// Of a key's count windows, only the next to close is shown.
///
/// ```
/// # use leister::{prelude::*, testing::*, time::*};
/// # let ms = std::time::Duration::from_millis;
/// let input = TestSpout::<String>::new();
/// let (mut driver, ()) = Driver::start(|topology| {
///     let pages = topology.new_stream("views", input.clone()).processing_time().group_by(String::clone);
///     let views = pages.window("views", Opaque::memory(), Windows::tumbling(ms(60_000)), Count);
///     let windows = topology.new_drpc_stream("views").state_query(&views.open, MapGet);
///     windows.flat_map(|(_, windows)| windows).map(|(window, views)| (window.end, views)).reply();
/// })?;
/// driver.feed(&input, ["/".to_owned(), "/".to_owned()])?;
/// assert_eq!(driver.execute("views", "/")?, r#"[["1970-01-01T00:01:00Z",2]]"#);
/// # anyhow::Ok(())
/// ```
#[derive(Clone)]
pub struct OpenWindows<K, V> {
    state: StateId,
    node: Draft,
    view: Arc<MakeView<K, V>>,
}

type MakeView<K, V> = dyn Fn(&Wiring<'_>) -> Box<dyn View<K, V>> + Send + Sync;

/// One worker's open windows, as of a batch.
pub(super) trait View<K, V> {
    fn get(&self, key: &K, txid: Txid) -> Result<Vec<(Window, V)>, Error>;
    fn scan(&self, txid: Txid, visit: &mut dyn FnMut(&K, Window, V)) -> Result<(), Error>;
}

/// The view of a state that has one record for each key.
struct Records<K, R, F> {
    shard: Rc<RefCell<Shard<K, R>>>,
    open: Arc<F>,
}

impl<K: Key, R: Value, V, F: Fn(&R) -> Result<Vec<(Window, V)>, Error>> View<K, V> for Records<K, R, F> {
    fn get(&self, key: &K, txid: Txid) -> Result<Vec<(Window, V)>, Error> {
        let record =
            self.shard.borrow_mut().get(vec![key.clone()], txid)?.pop().and_then(|(_, record)| record);
        record.map_or(Ok(Vec::new()), |record| (self.open)(&record))
    }

    fn scan(&self, txid: Txid, visit: &mut dyn FnMut(&K, Window, V)) -> Result<(), Error> {
        let mut outcome = Ok(());
        self.shard.borrow_mut().scan(txid, &mut |key, record| match (self.open)(record) {
            Ok(open) => open.into_iter().for_each(|(window, value)| visit(key, window, value)),
            Err(error) => outcome = Err(error),
        })?;
        outcome
    }
}

impl<K: Key, V: Value> OpenWindows<K, V> {
    pub(super) fn new<S: Key, R: Value, W: View<K, V> + 'static>(
        state: &MapState<S, R>,
        view: impl Fn(&Wiring<'_>, StateId) -> W + Send + Sync + 'static,
    ) -> Self {
        let id = state.id();
        Self {
            state: id,
            node: state.node().clone(),
            view: Arc::new(move |wiring| Box::new(view(wiring, id))),
        }
    }

    pub(super) fn of_records<R: Value>(
        state: &MapState<K, R>,
        open: impl Fn(&R) -> Result<Vec<(Window, V)>, Error> + Send + Sync + 'static,
    ) -> Self {
        let open = Arc::new(open);
        Self::new(state, move |wiring, id| Records { shard: shard::<K, R>(wiring, id), open: open.clone() })
    }

    /// Adds a node that answers each chunk from this worker's view.
    #[track_caller]
    fn read<T: Data, U: Send + 'static>(&self, mail: Mail<T>, answer: Answer<K, V, T, U>) -> Stream<U> {
        let node = mail.receiver("state_query");
        let view = self.view.clone();
        if node.shares_topology(&self.node) {
            node.edit(|node| node.uses = Some(self.state));
        }
        node.build(move |wiring| {
            let view = view(wiring);
            let mailbox = wiring.mailbox::<T>();
            let env = wiring.env();
            let mut out = wiring.output(0);
            wiring.operator(move || {
                let Some(tuples) = mailbox.next()? else { return Ok(Step::Done) };
                answer(&*view, env.read_txid(), tuples, &mut *out).map(|()| Step::More)
            });
        });
        node.output()
    }
}

type Answer<K, V, T, U> = fn(&dyn View<K, V>, Txid, Vec<T>, &mut dyn FnMut(U)) -> Result<(), Error>;

impl<K: Key, V: Value> Query<K, OpenWindows<K, V>> for MapGet {
    type Output = (K, Vec<(Window, V)>);

    fn apply(self, keys: Stream<K>, open: &OpenWindows<K, V>) -> Stream<Self::Output> {
        open.read(keys.post_by_key("state_query", K::clone), |view, txid, keys, out| {
            keys.into_iter().try_for_each(|key| view.get(&key, txid).map(|windows| out((key, windows))))
        })
    }
}

impl<T: Data, V: Value> Query<T, OpenWindows<(), V>> for SnapshotGet {
    type Output = (T, Vec<(Window, V)>);

    fn apply(self, stream: Stream<T>, open: &OpenWindows<(), V>) -> Stream<Self::Output> {
        open.read(stream.post_by_key("state_query", |_| ()), |view, txid, tuples, out| {
            let windows = view.get(&(), txid)?;
            tuples.into_iter().for_each(|tuple| out((tuple, windows.clone())));
            Ok(())
        })
    }
}

impl<T: Value, K: Key, V: Value> Query<T, OpenWindows<K, V>> for MapScan {
    type Output = (T, K, Window, V);

    fn apply(self, stream: Stream<T>, open: &OpenWindows<K, V>) -> Stream<Self::Output> {
        open.read(stream.post_to_all("state_query"), |view, txid, tuples, out| {
            view.scan(txid, &mut |key, window, value| {
                tuples.iter().for_each(|tuple| out((tuple.clone(), key.clone(), window, value.clone())));
            })
        })
    }
}

impl<K, V> fmt::Debug for OpenWindows<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.node.edit(|node| write!(f, "OpenWindows({node})"))
    }
}
