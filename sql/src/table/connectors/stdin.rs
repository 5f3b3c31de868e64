//! `'connector' = 'stdin'` reads standard input, up to its end.

use leister::format::Format;
use leister::spout::StdinSpout;

use crate::mistake::Result;
use crate::table::connector::{Connector, Reading, Source, Spouted};
use crate::table::format::{Kind, Open, TableFormat};
use crate::table::options::Options;

struct Stdin(TableFormat);

pub(super) fn new(options: &Options) -> Result<Box<dyn Connector>> {
    let kinds = [("json", Kind::Json), ("csv", Kind::Csv), ("raw", Kind::Raw)];
    Ok(Box::new(Stdin(TableFormat::new(options, &kinds)?)))
}

impl Open for Stdin {
    fn open<T: Send + 'static>(&self, format: Format<T>, reading: &Reading<'_>) -> Spouted<T> {
        reading.spout(StdinSpout::lines().decode(format))
    }
}

impl Connector for Stdin {
    fn reads_again(&self) -> bool {
        false
    }

    fn read(&self, reading: &Reading<'_>) -> Result<Source> {
        self.0.read(reading, self)
    }
}
