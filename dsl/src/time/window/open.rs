//! Querying open windows, whatever their records look like.

use std::fmt;
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::Arc;

use super::closed::Window;
use crate::draft::Draft;
use crate::exec::{Context, Local, Operator, Output};
use crate::ids::StateId;
use crate::plan::{Port, Verb};
use crate::state::{MapGet, MapScan, MapState, Query, SnapshotGet, StateHandle};
use crate::stream::Exchange;
use crate::tuples::Tuples;
use crate::{Data, Error, Key, Stream, Value};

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
    view: Arc<dyn View<K, V>>,
}

/// One worker's open windows, as of the batch that the context reads.
pub(super) trait View<K, V>: Send + Sync {
    fn get(&self, cx: &Context, key: &K) -> Result<Vec<(Window, V)>, Error>;
    fn scan(&self, cx: &Context, visit: &mut dyn FnMut(&K, Window, V)) -> Result<(), Error>;
}

/// The view of a state that has one record for each key.
struct Records<R, F> {
    state: StateId,
    open: F,
    records: PhantomData<fn(R)>,
}

impl<K: Key, R: Value, V, F> View<K, V> for Records<R, F>
where
    F: Fn(&R, &mut dyn FnMut(Window, V)) -> Result<(), Error> + Send + Sync,
{
    fn get(&self, cx: &Context, key: &K) -> Result<Vec<(Window, V)>, Error> {
        let mut open = Vec::new();
        if let [Some(record)] = &cx.shard(self.state).typed().get(1, &|_| key, cx.read_txid())?[..] {
            (self.open)(record, &mut |window, value| open.push((window, value)))?;
        }
        Ok(open)
    }

    fn scan(&self, cx: &Context, visit: &mut dyn FnMut(&K, Window, V)) -> Result<(), Error> {
        cx.shard(self.state).typed().scan(cx.read_txid(), &mut |key, record| {
            if let Err(error) = (self.open)(record, &mut |window, value| visit(key, window, value)) {
                cx.fail(error);
            }
        })
    }
}

impl<K: Key, V: Value> OpenWindows<K, V> {
    pub(super) fn new(state: &StateHandle, view: Arc<dyn View<K, V>>) -> Self {
        Self { state: state.id, node: state.node.clone(), view }
    }

    /// `open` shows a record's open windows to its second argument.
    pub(super) fn of_records<R: Value>(
        state: &MapState<K, R>,
        open: impl Fn(&R, &mut dyn FnMut(Window, V)) -> Result<(), Error> + Send + Sync + 'static,
    ) -> Self {
        Self::new(&state.handle, Arc::new(Records { state: state.handle.id, open, records: PhantomData }))
    }

    /// Adds a node that answers each chunk from this worker's view.
    #[track_caller]
    fn read<T: Data, U: Send + 'static>(&self, input: Exchange<T>, answer: Answer<K, V, T, U>) -> Stream<U> {
        let node = input.receiver(Verb::StateQuery);
        node.uses(&self.node, self.state);
        let (stream, out) = node.output();
        node.run(Box::new(Read { view: self.view.clone(), answer, out }));
        stream
    }
}

type Answer<K, V, T, U> = fn(&dyn View<K, V>, &Context, &mut Vec<T>, &mut Output<'_, U>) -> Result<(), Error>;

struct Read<K, V, T, U> {
    view: Arc<dyn View<K, V>>,
    answer: Answer<K, V, T, U>,
    out: Port<U>,
}

impl<K: Key, V: Value, T: 'static, U: Send + 'static> Operator for Read<K, V, T, U> {
    fn push(&self, cx: &Rc<Context>, _: &mut Local, tuples: &mut dyn Tuples) -> Result<(), Error> {
        (self.answer)(&*self.view, cx, tuples.typed(), &mut cx.output(self.out))
    }
}

impl<K: Key, V: Value> Query<K, OpenWindows<K, V>> for MapGet {
    type Output = (K, Vec<(Window, V)>);

    fn apply(self, keys: Stream<K>, open: &OpenWindows<K, V>) -> Stream<Self::Output> {
        open.read(keys.exchange_by_key(Verb::StateQuery, K::clone), |view, cx, keys, out| {
            for key in keys.drain(..) {
                let windows = view.get(cx, &key)?;
                out.emit((key, windows));
            }
            Ok(())
        })
    }
}

impl<T: Data, V: Value> Query<T, OpenWindows<(), V>> for SnapshotGet {
    type Output = (T, Vec<(Window, V)>);

    fn apply(self, stream: Stream<T>, open: &OpenWindows<(), V>) -> Stream<Self::Output> {
        open.read(stream.exchange_by_key(Verb::StateQuery, |_| ()), |view, cx, tuples, out| {
            let windows = view.get(cx, &())?;
            for tuple in tuples.drain(..) {
                out.emit((tuple, windows.clone()));
            }
            Ok(())
        })
    }
}

impl<T: Value, K: Key, V: Value> Query<T, OpenWindows<K, V>> for MapScan {
    type Output = (T, K, Window, V);

    fn apply(self, stream: Stream<T>, open: &OpenWindows<K, V>) -> Stream<Self::Output> {
        open.read(stream.exchange_to_all(Verb::StateQuery), |view, cx, tuples, out| {
            view.scan(cx, &mut |key, window, value| {
                for tuple in &*tuples {
                    out.emit((tuple.clone(), key.clone(), window, value.clone()));
                }
            })
        })
    }
}

impl<K, V> fmt::Debug for OpenWindows<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.node.describe(f, "OpenWindows(")
    }
}
