//! Queries and subscriptions in a process other than process 0. They go through process 0, which knows the last commit.

use crossbeam_channel::Receiver;
use leister_dsl::__private::{AnyValue, FunctionDef, Header, StateId};
use serde_bytes::ByteBuf;

use super::Shared;
use crate::cluster::{Mesh, Message, QueryId};
use crate::drpc::{Dispatch, Dispatcher, Request};
use crate::panics::contain;
use crate::{Answer, Error, Txid};

/// Takes the place of the workers for this process's query queue, during one attempt.
pub(super) struct Forwarder<'a> {
    shared: &'a Shared,
    mesh: &'a Mesh,
    epoch: u64,
    pub queries: Receiver<Dispatch>,
    /// What process 0 was last told has subscribers here.
    watched: Vec<StateId>,
}

impl<'a> Forwarder<'a> {
    pub(super) fn connect(shared: &'a Shared, mesh: &'a Mesh, epoch: u64, committed: Txid) -> Self {
        shared.subscribers.lock().restart(committed, true);
        let (sender, queries) = crossbeam_channel::unbounded();
        let dispatch = Box::new(move |query| drop(sender.send(query)));
        // Process 0 stamps and holds queries, and keeps the floor.
        let dispatcher = Dispatcher { epoch, dispatch, held: Box::new(|| {}), floor: Default::default() };
        shared.queries.queue.lock().connect(dispatcher, Some(committed));
        Self { shared, mesh, epoch, queries, watched: Vec::new() }
    }

    pub(super) fn forward(&mut self, Dispatch { function, time, args, .. }: Dispatch) {
        // A new subscriber asks for its snapshot first, so the batches after that report their changes.
        self.tell_watched();
        match contain(|| (self.shared.plan.functions[function].argument.encode)(args)) {
            Ok(bytes) => self.mesh.send(0, &Message::Query((function, time), bytes.into())),
            Err(error) => self.answer((function, time), Err(error.at("the argument cannot go to process 0"))),
        }
    }

    pub(super) fn answer(&self, (function, time): QueryId, answer: Result<(Txid, ByteBuf), Error>) {
        let Some(request) = self.shared.queries.queue.lock().finish_one(self.epoch, function, time) else {
            return;
        };
        let decode = rows_of(&self.shared.plan.functions[function]).decode;
        (request.answer)(
            answer.and_then(|(txid, bytes)| Ok(Answer { value: contain(|| decode(&bytes))?, txid })),
        );
    }

    /// Called before the batch goes to the workers. So process 0 knows who subscribes here before it can commit it.
    pub(super) fn open(&mut self, header: &Header) {
        self.shared.subscribers.lock().open_with(header.txid, &header.watched);
        self.tell_watched();
    }

    fn tell_watched(&mut self) {
        let watched = self.shared.subscribers.lock().watched();
        if watched != self.watched {
            self.watched.clone_from(&watched);
            self.mesh.send(0, &Message::Watch(watched));
        }
    }
}

impl Drop for Forwarder<'_> {
    fn drop(&mut self) {
        self.shared.queries.queue.lock().disconnect();
    }
}

/// In process 0: queues the query of another process, and sends it the answer.
pub(super) fn serve(shared: &Shared, mesh: &Mesh, from: usize, id: QueryId, argument: ByteBuf) {
    let send = mesh.sender(from);
    let def = &shared.plan.functions[id.0];
    let (decode, encode) = (def.argument.decode, rows_of(def).encode);
    if let Err(error) = contain(|| decode(&argument)) {
        return send(&Message::Answer(
            id,
            Err(error.at("the argument does not deserialize as it serializes")),
        ));
    }
    let answer = move |rows: Result<Answer<AnyValue>, Error>| {
        let encoded = rows.and_then(|Answer { value, txid }| Ok((txid, contain(|| encode(value))?.into())));
        send(&Message::Answer(id, encoded));
    };
    shared.queries.submit(Request {
        function: id.0,
        args: Box::new(move || decode(&argument).expect("the argument has been decoded before")),
        answer: Box::new(answer),
        deadline: std::time::Instant::now() + shared.settings.query_timeout,
    });
}

fn rows_of(function: &FunctionDef) -> leister_dsl::__private::ValueCodec {
    function.reply.expect("every function replies").rows
}
