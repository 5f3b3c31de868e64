//! Rows travel to a sink as their bytes, and get their names and types only there.

use std::marker::PhantomData;
use std::sync::Arc;

use leister::Change;
use leister::sink::{Close, Delivery, Publish, Recover, Sink, Stage, Tick};
use serde::{Serialize, Serializer};

use crate::row::Row;
use crate::table::encode::Encoder;

/// A change that knows how it is written, for a sink that takes any type.
pub(super) struct Encoded {
    pub encoder: Arc<Encoder>,
    pub change: Change<Row>,
}

impl Serialize for Encoded {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        self.encoder.record(&self.change).serialize(out)
    }
}

/// A sink of `U`, and what makes one of a tuple.
pub(super) struct Converted<S, F, U>(S, F, PhantomData<fn(U)>);

pub(super) fn converted<T, U, S: Sink<U>, F: Fn(T) -> U>(sink: S, convert: F) -> Converted<S, F, U> {
    Converted(sink, convert, PhantomData)
}

impl<T, U: 'static, S: Sink<U>, F: Fn(T) -> U + Send + 'static> Sink<T> for Converted<S, F, U> {
    fn delivery(&self) -> Delivery {
        self.0.delivery()
    }

    fn recover(&mut self, context: &Recover<'_>) -> anyhow::Result<()> {
        self.0.recover(context)
    }

    fn stage(&mut self, rows: Vec<T>, context: &mut Stage) -> anyhow::Result<()> {
        self.0.stage(rows.into_iter().map(&self.1).collect(), context)
    }

    fn publish(&mut self, context: &Publish<'_>) -> anyhow::Result<()> {
        self.0.publish(context)
    }

    fn tick(&mut self, context: &Tick) -> anyhow::Result<()> {
        self.0.tick(context)
    }

    fn wants_ticks(&self) -> bool {
        self.0.wants_ticks()
    }

    fn close(&mut self, context: &Close) -> anyhow::Result<()> {
        self.0.close(context)
    }
}
