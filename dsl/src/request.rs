//! A typed call or read, in the form that the engine queues.

use std::marker::PhantomData;

use leister_core::panics::contain;
use serde_bytes::ByteBuf;

use crate::encoding::Encode;
use crate::exec::{Resources, Site};
use crate::ids::{FunctionId, StateId};
use crate::plan::{Followable, Plan};
use crate::rows::{SortKey, decode_row};
use crate::state::{
    Found, KeyRows, MapState, PageRequest, RangeRequest, Reads, RowRange, RowState, ScanCursor, ScanPage,
    StateHandle, decode_rows, gather_found, get_directly, pages_of,
};
use crate::store::Codec;
use crate::tuples::{AnyValue, Tuples, unbox};
use crate::{Data, Error, ErrorKind, Function, Key, Topology, Txid, Value};

/// A request whose answer is a `T`.
pub struct TypedRequest<T> {
    pub request: Result<AnyRequest, Error>,
    answer: PhantomData<fn() -> T>,
}

pub struct AnyRequest {
    topology: Topology,
    function: FunctionId,
    /// A query that is started again needs its argument again.
    pub argument: Argument,
    /// Makes the answer from the reply's rows.
    pub finish: Finish,
    /// A quicker way to the same rows.
    pub direct: Option<DirectGet>,
}

/// A read of one key, which its owner can answer alone.
#[derive(Clone)]
pub struct DirectGet {
    state: StateId,
    key: ByteBuf,
}

impl DirectGet {
    pub fn owner(&self, workers: usize) -> usize {
        Site::owner(&self.key, workers)
    }

    pub fn read(&self, plan: &Plan, resources: &Resources, txid: Txid) -> Result<AnyValue, Error> {
        let found = get_directly((plan, resources), self.state, &self.key, txid);
        Ok(Box::new(vec![found.map_err(|error| error.at(&plan.nodes[plan.states[self.state].node]))?]))
    }
}

type Finish = Box<dyn FnOnce(AnyValue) -> Result<AnyValue, Error> + Send>;

fn reads(state: &StateHandle) -> Reads {
    state.reads.expect("a state that users see can be read")
}

fn pack_key(key: &dyn Encode) -> Result<ByteBuf, Error> {
    let refused = |cause| Error::new(ErrorKind::Failed, format_args!("a key cannot be serialized: {cause}"));
    key.key_bytes(Codec::MessagePack).map(ByteBuf::from).map_err(refused)
}

type Argument = Box<dyn Fn() -> AnyValue + Send>;

/// Makes an answer from a read's keys and values, and the index of each among the keys that were asked for.
type FromRows = Box<dyn FnOnce(Box<dyn Tuples>, Vec<u32>) -> AnyValue + Send>;

impl AnyRequest {
    /// The function, if it is of this topology.
    pub fn function_in(&self, topology: &Topology) -> Option<FunctionId> {
        self.topology.is(topology).then_some(self.function)
    }

    fn read(state: &StateHandle, function: FunctionId, argument: Argument, from_rows: FromRows) -> Self {
        let entries = state.entries();
        let finish = move |reply: AnyValue| {
            let (rows, indexes) = gather_found(&*entries, unbox::<Vec<Found>>(reply))?;
            Ok(from_rows(rows, indexes))
        };
        Self::of(state, function, argument, Box::new(finish))
    }

    fn of(state: &StateHandle, function: FunctionId, argument: Argument, finish: Finish) -> Self {
        Self { topology: state.node.topology.clone(), function, argument, finish, direct: None }
    }

    fn page(state: &StateHandle, request: PageRequest, finish: Finish) -> Self {
        Self::of(state, reads(state).page, Box::new(move || Box::new(request.clone())), finish)
    }

    fn range(state: &StateHandle, function: FunctionId, request: RangeRequest, finish: Finish) -> Self {
        Self::of(state, function, Box::new(move || Box::new(request.clone())), finish)
    }

    fn scan(state: &StateHandle) -> Self {
        Self::read(state, reads(state).scan, Box::new(|| Box::new(())), Box::new(|rows, _| rows))
    }

    fn get<'k>(
        state: &StateHandle,
        count: usize,
        key: &dyn Fn(usize) -> &'k dyn Encode,
        from_rows: FromRows,
    ) -> Result<Self, Error> {
        let keys: Vec<ByteBuf> = (0..count).map(|index| pack_key(key(index))).collect::<Result<_, _>>()?;
        let direct =
            keys.first().filter(|_| count == 1).map(|key| DirectGet { state: state.id, key: key.clone() });
        let argument: Argument = Box::new(move || Box::new(keys.clone()));
        Ok(Self { direct, ..Self::read(state, reads(state).get, argument, from_rows) })
    }
}

impl<T> TypedRequest<T> {
    fn new(request: Result<AnyRequest, Error>) -> Self {
        Self { request, answer: PhantomData }
    }
}

impl TypedRequest<String> {
    /// A call whose argument is text, and whose answer is a JSON array of rows.
    pub fn by_name(topology: &Topology, plan: &Plan, name: &str, args: String, max_bytes: usize) -> Self {
        let Some(function) = plan.functions.iter().position(|def| def.name.as_deref() == Some(name)) else {
            let names =
                Vec::from_iter(plan.functions.iter().filter_map(|def| def.name.as_deref())).join(", ");
            let message = format!("there is no function `{name:.64}`; the functions are: {names}");
            return Self::new(Err(Error::new(ErrorKind::NotFound, message)));
        };
        let parse = plan.functions[function].parse;
        let to_json = plan.functions[function].reply.expect("every function replies").to_json;
        Self::new(contain(|| parse(&args)).map(|_| AnyRequest {
            topology: topology.clone(),
            function,
            argument: Box::new(move || parse(&args).expect("the argument has been parsed before")),
            finish: Box::new(move |rows| Ok(Box::new(to_json(rows, max_bytes)?))),
            direct: None,
        }))
    }
}

impl<R: Data> TypedRequest<Vec<R>> {
    pub fn call<A: Value>(function: &Function<A, R>, argument: A) -> Self {
        Self::new(Ok(AnyRequest {
            topology: function.topology.clone(),
            function: function.id,
            argument: Box::new(move || Box::new(argument.clone())),
            finish: Box::new(Ok),
            direct: None,
        }))
    }
}

impl<K: Key, V: Value> TypedRequest<Vec<(K, V)>> {
    pub fn scan(state: &MapState<K, V>) -> Self {
        Self::new(Ok(AnyRequest::scan(&state.handle)))
    }
}

impl TypedRequest<Box<dyn Tuples>> {
    /// The rows of a state whose types are not known: all, or those of some keys in MessagePack.
    pub fn untyped(topology: &Topology, plan: &Plan, state: &Followable, keys: Option<Vec<Vec<u8>>>) -> Self {
        let (function, argument): (_, Argument) = match keys {
            None => (state.scan, Box::new(|| Box::new(()))),
            Some(keys) => (
                state.get,
                Box::new(move || Box::new(Vec::from_iter(keys.iter().cloned().map(ByteBuf::from)))),
            ),
        };
        let entries = plan.states[state.state].entries.clone().expect("a map has entries");
        let finish: Finish = Box::new(move |reply| Ok(Box::new(gather_found(&*entries, unbox(reply))?.0)));
        Self::new(Ok(AnyRequest { topology: topology.clone(), function, argument, finish, direct: None }))
    }
}

impl<V: Value> TypedRequest<Option<V>> {
    pub fn get<K: Key>(state: &MapState<K, V>, key: &K) -> Self {
        let first: FromRows =
            Box::new(|mut rows, _| Box::new(rows.typed::<(K, V)>().pop().map(|(_, value)| value)));
        Self::new(AnyRequest::get(&state.handle, 1, &|_| key, first))
    }
}

impl<V: Value> TypedRequest<Vec<Option<V>>> {
    pub fn get_many<K: Key>(state: &MapState<K, V>, keys: &[K]) -> Self {
        let mut values = vec![None; keys.len()];
        let in_order: FromRows = Box::new(move |rows, indexes| {
            for (index, (_, value)) in indexes.into_iter().zip(unbox::<Vec<(K, V)>>(rows)) {
                values[index as usize] = Some(value);
            }
            Box::new(values)
        });
        Self::new(AnyRequest::get(&state.handle, keys.len(), &|index| &keys[index], in_order))
    }
}

impl<K: Key, V: Value> TypedRequest<ScanPage<K, V>> {
    pub fn scan_page(state: &MapState<K, V>, cursor: ScanCursor, limit: usize) -> Self {
        let entries = state.handle.entries();
        let finish: Finish =
            Box::new(move |reply| Ok(Box::new(pages_of::<K, V>(&*entries, unbox(reply))?.remove(0))));
        Self::new(Ok(AnyRequest::page(&state.handle, cursor.request(limit), finish)))
    }
}

impl<R: SortKey, V: Value> TypedRequest<Vec<(R, V)>> {
    pub fn range<K: Key>(state: &RowState<K, R, V>, key: &K, range: RowRange<R>) -> Self {
        let finish: Finish = Box::new(|reply| {
            let rows = unbox::<Vec<KeyRows>>(reply).pop().map(|found| found.rows).unwrap_or_default();
            Ok(Box::new(decode_rows::<R, V>(&rows)?))
        });
        let request = |key| AnyRequest::range(&state.handle, state.reads, (Some(key), range.bounds), finish);
        Self::new(pack_key(key).map(request))
    }
}

impl<K: Key, R: SortKey, V: Value> TypedRequest<Vec<(K, Vec<(R, V)>)>> {
    pub fn scan_rows(state: &RowState<K, R, V>, range: RowRange<R>) -> Self {
        let finish: Finish = Box::new(|reply| {
            let mut all = Vec::new();
            for KeyRows { key, rows } in unbox::<Vec<KeyRows>>(reply) {
                all.push((decode_row::<K>(&key)?, decode_rows::<R, V>(&rows)?));
            }
            Ok(Box::new(all))
        });
        Self::new(Ok(AnyRequest::range(&state.handle, state.reads, (None, range.bounds), finish)))
    }
}

pub fn state_id<K, V>(state: &MapState<K, V>) -> StateId {
    state.handle.id
}
