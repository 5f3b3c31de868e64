//! The formats that can be read.

use std::sync::Arc;

use leister_core::spout::SpoutEmitter;
use serde::de::DeserializeOwned;

use crate::chunk::{Block, RecordDecoder};
use crate::csv::header::Layout;
use crate::csv::names::Shape;
use crate::csv::{self, Columns};
use crate::framing::{Framing, Syntax};
use crate::json;
use crate::line::{self, Line};
use crate::options::RecordOptions;

/// Lines, CSV or JSON, read as tuples of type `T`.
pub struct Format<T> {
    emit: Emit<T>,
    shape: Shape,
    syntax: Syntax,
}

enum Emit<T> {
    Lines(fn(Block<'_>, &mut SpoutEmitter<'_, T>)),
    Json(fn(&RecordOptions, Block<'_>, &mut SpoutEmitter<'_, T>)),
    Csv(fn(&Columns, Block<'_>, &mut SpoutEmitter<'_, T>)),
}

impl Format<Line> {
    /// Lines of text.
    pub fn lines() -> Self {
        Self { emit: Emit::Lines(line::emit_lines), shape: Shape::default(), syntax: Syntax::Lines }
    }
}

impl<T: DeserializeOwned> Format<T> {
    /// Rows of CSV, whose columns are matched to fields by name.
    pub fn csv() -> Self {
        Self { emit: Emit::Csv(csv::emit_rows), shape: Shape::of::<T>(), syntax: Syntax::Lines }
    }

    /// One JSON value on each line.
    pub fn json_lines() -> Self {
        Self { emit: Emit::Json(json::emit_lines), shape: Shape::of::<T>(), syntax: Syntax::Lines }
    }

    /// JSON objects: in an array or one after another, on one line or on many.
    pub fn json() -> Self {
        Self { emit: Emit::Json(json::emit_objects), shape: Shape::of::<T>(), syntax: Syntax::Json }
    }
}

impl<T> Format<T> {
    /// The format's default options.
    pub fn options(&self) -> RecordOptions {
        RecordOptions::new(self.shape, self.syntax, self.has_layout())
    }

    /// Whether each stream's [`Layout`] must be found before its records can be read.
    pub fn has_layout(&self) -> bool {
        matches!(self.emit, Emit::Csv(_))
    }
}

impl<T: 'static> Format<T> {
    /// The decoder of one stream, and the framing to cut it by. CSV without a layout has commas and no header.
    pub fn decoder(
        &self,
        options: Arc<RecordOptions>,
        mut framing: Framing,
        layout: Option<Layout>,
    ) -> (RecordDecoder<T>, Framing) {
        let decoder = match self.emit {
            Emit::Lines(emit) => RecordDecoder(Arc::new(emit)),
            Emit::Json(emit) => RecordDecoder(Arc::new(move |block, out| emit(&options, block, out))),
            Emit::Csv(emit) => {
                let plain = || Layout { dialect: options.dialect(b','), skipped_lines: 0, header: None };
                let layout = layout.unwrap_or_else(plain);
                framing.syntax = Syntax::Csv(layout.dialect);
                framing.skipped_lines = layout.skipped_lines;
                let columns = Columns::new(layout, options);
                RecordDecoder(Arc::new(move |block, out| emit(&columns, block, out)))
            }
        };
        (decoder, framing)
    }
}
