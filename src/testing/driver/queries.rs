//! Reading what a driver has committed.

use leister_dsl::__private::{AnyRequest, AnyValue, FunctionId, TypedRequest, unbox};

use super::Driver;
use crate::drpc::MakeArgs;
use crate::pending::pending;
use crate::state::{MapState, RowRange, RowState, SortKey};
use crate::{Data, Error, ErrorKind, Function, Key, Value};

impl Driver<'_> {
    /// The value of a key.
    pub fn get<K: Key, V: Value>(&mut self, state: &MapState<K, V>, key: K) -> Result<Option<V>, Error> {
        self.request(TypedRequest::get(state, &key))
    }

    /// Every key and value, in the order of the keys.
    pub fn scan<K: Key + Ord, V: Value>(&mut self, state: &MapState<K, V>) -> Result<Vec<(K, V)>, Error> {
        let mut entries = self.request(TypedRequest::scan(state))?;
        entries.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        Ok(entries)
    }

    /// Some rows of a key.
    pub fn range<K: Key, R: SortKey, V: Value>(
        &mut self,
        state: &RowState<K, R, V>,
        key: K,
        range: RowRange<R>,
    ) -> Result<Vec<(R, V)>, Error> {
        self.request(TypedRequest::range(state, &key, range))
    }

    /// Calls a typed DRPC function.
    pub fn call<A: Value, R: Data>(&mut self, function: &Function<A, R>, args: A) -> Result<Vec<R>, Error> {
        self.request(TypedRequest::call(function, args))
    }

    /// Calls a DRPC function by name. The reply is a JSON array of rows.
    pub fn execute(&mut self, function: &str, args: &str) -> Result<String, Error> {
        let job = self.executor()?.run.job.clone();
        let max_bytes = job.settings.max_reply_bytes;
        self.request(TypedRequest::by_name(&self.original, &job.plan, function, args.to_owned(), max_bytes))
    }

    fn request<T: 'static>(&mut self, typed: TypedRequest<T>) -> Result<T, Error> {
        Ok(unbox(self.answer(typed.request?)?))
    }

    fn answer(&mut self, request: AnyRequest) -> Result<AnyValue, Error> {
        let rows = self.query(request.function_in(&self.original), request.argument)?;
        (request.finish)(rows)
    }

    /// `id` is `None` if the function is of another topology.
    fn query(&mut self, id: Option<FunctionId>, args: MakeArgs) -> Result<AnyValue, Error> {
        let count = self.executor()?.run.job.plan.functions.len();
        let id = id.filter(|&id| id < count).ok_or_else(|| {
            Error::new(ErrorKind::NotFound, "the state or function is not of this topology")
        })?;
        let (promise, rows) = pending();
        self.executor()?.query(id, args, move |answer| promise.keep(answer.map(|answer| answer.value)));
        // A state that shows a failed attempt cannot be read until its batch has been replayed.
        self.work_until(|_| rows.is_ready())?;
        if !rows.is_ready() {
            return Err(Error::new(
                ErrorKind::Timeout,
                "the query waits for a batch that cannot be replayed",
            ));
        }
        rows.wait()
    }
}
