//! Learns a file's schema.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use leister_core::{Error, ErrorKind};

use crate::ranged::{RangeRead, damaged, fetch, read_vec};
use crate::schema::Schema;

impl Schema {
    /// The columns of a Parquet or Avro file. One of a type that has no [`DataType`](crate::DataType) is text.
    pub fn of_file(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let local = File::open(path).and_then(|file| Ok(Local { size: file.metadata()?.len(), file }));
        local.and_then(|local| Self::read(Arc::new(local))).map_err(|cause| {
            Error::new(
                ErrorKind::Input,
                format_args!("cannot read the schema of {}: {cause}", path.display()),
            )
        })
    }

    /// The same of any file.
    #[doc(hidden)]
    pub fn read(file: Arc<dyn RangeRead>) -> io::Result<Self> {
        match &fetch(&*file, 0..file.size().min(4))?[..] {
            #[cfg(feature = "parquet")]
            b"PAR1" | b"PARE" => crate::parquet::schema(&*file),
            #[cfg(feature = "avro")]
            magic if magic == crate::avro::container::MAGIC => crate::avro::schema(file),
            [] => Err(damaged("it is empty")),
            _ => Err(damaged("it is neither Parquet nor Avro, or that feature is off")),
        }
    }
}

/// It is read by one thread.
struct Local {
    file: File,
    size: u64,
}

impl RangeRead for Local {
    fn size(&self) -> u64 {
        self.size
    }

    fn read(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        let mut file = &self.file;
        file.seek(SeekFrom::Start(range.start))?;
        read_vec(Read::by_ref(&mut file), (range.end - range.start) as usize)
    }
}
