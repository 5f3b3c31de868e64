//! `'connector' = 'blackhole'` drops every row.

use crate::mistake::Result;
use crate::table::connector::{Connector, Feed, Writing};
use crate::table::options::Options;

struct Blackhole;

pub(super) fn new(_: &Options) -> Result<Box<dyn Connector>> {
    Ok(Box::new(Blackhole))
}

impl Connector for Blackhole {
    fn write(&self, _: &Writing<'_>, feed: &mut dyn Feed) -> Result<()> {
        feed.discard()
    }
}
