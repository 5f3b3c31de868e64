//! A typed call or read, in the form that the engine queues.

use std::marker::PhantomData;

use serde_bytes::ByteBuf;

use crate::encoding::Encode;
use crate::ids::{FunctionId, StateId};
use crate::state::{Found, MapState, StateHandle, gather_found};
use crate::store::Codec;
use crate::tuples::{AnyValue, Tuples, unbox};
use crate::{Data, Error, ErrorKind, Function, Key, Topology, Value};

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
    pub finish: Box<dyn FnOnce(AnyValue) -> Result<AnyValue, Error> + Send>,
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
        Self { topology: state.node.topology.clone(), function, argument, finish: Box::new(finish) }
    }

    fn scan(state: &StateHandle) -> Self {
        Self::read(state, state.reads.scan, Box::new(|| Box::new(())), Box::new(|rows, _| rows))
    }

    fn get<'k>(
        state: &StateHandle,
        count: usize,
        key: &dyn Fn(usize) -> &'k dyn Encode,
        from_rows: FromRows,
    ) -> Result<Self, Error> {
        let keys = (0..count).map(|index| key(index).key_bytes(Codec::MessagePack).map(ByteBuf::from));
        let keys: Vec<ByteBuf> = keys.collect::<anyhow::Result<_>>().map_err(|cause| {
            Error::new(ErrorKind::Failed, format_args!("a key cannot be serialized: {cause}"))
        })?;
        Ok(Self::read(state, state.reads.get, Box::new(move || Box::new(keys.clone())), from_rows))
    }
}

impl<T> TypedRequest<T> {
    fn new(request: Result<AnyRequest, Error>) -> Self {
        Self { request, answer: PhantomData }
    }
}

impl<R: Data> TypedRequest<Vec<R>> {
    pub fn call<A: Value>(function: &Function<A, R>, argument: A) -> Self {
        Self::new(Ok(AnyRequest {
            topology: function.topology.clone(),
            function: function.id,
            argument: Box::new(move || Box::new(argument.clone())),
            finish: Box::new(Ok),
        }))
    }
}

impl<K: Key, V: Value> TypedRequest<Vec<(K, V)>> {
    pub fn scan(state: &MapState<K, V>) -> Self {
        Self::new(Ok(AnyRequest::scan(&state.handle)))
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

pub fn state_id<K, V>(state: &MapState<K, V>) -> StateId {
    state.handle.id
}
