//! A table that is replicated, and the checks that its changes will be whole.

use leister_core::ErrorKind;
use leister_database::{Column, Wanted};
use tokio_postgres::Row;
use tokio_postgres::types::Type;

use super::event::Shape;
use crate::catalog::{Described, describe};
use crate::client::Failure;
use crate::schema::Schema;

/// For the table and each of its partitions: its name, and whether it logs whole old rows, logs the primary key, has
/// room for large values, and may have two rows with one key for a moment.
const IDENTITIES: &str = "
    SELECT c.oid::regclass::text, c.relreplident = 'f', c.relreplident IN ('d', 'f') OR i.indisreplident IS TRUE,
           c.reltoastrelid <> 0, i.indimmediate IS FALSE
    FROM pg_class c LEFT JOIN pg_index i ON i.indrelid = c.oid AND i.indisprimary
    WHERE c.oid = $1 OR c.oid IN (SELECT relid FROM pg_partition_tree($1::regclass))";

pub(super) struct Source {
    /// Its number in the spout, and the name that the spout was given.
    pub number: usize,
    pub name: String,
    pub described: Described,
    wanted: Wanted,
    /// Whether a row that is called whole is so. A partition may log less than its parent says.
    pub trusts_old_rows: bool,
}

impl Source {
    pub fn find(schema: &Schema, number: usize, name: &str, wanted: Wanted) -> Result<Self, Failure> {
        let mut described = describe(schema, name)?;
        wanted.check(&described.table)?;
        leave_out_generated(&mut described, wanted)?;
        let members = schema.pool.query(IDENTITIES, &[(&described.oid, Type::OID)])?;
        let trusts_old_rows = members.len() == 1 || members.iter().all(|member| member.get(1));
        let source = Self { number, name: name.to_owned(), described, wanted, trusts_old_rows };
        members.iter().try_for_each(|member| source.check_identity(member))?;
        Ok(source)
    }

    /// How rows with these columns are kept. `key` has the places of the primary key's.
    pub fn shape(&self, columns: &[Column], key: &[usize]) -> Shape {
        let layout = self.wanted.layout(&self.described.table.name, columns, key);
        Shape { table: self.number, key: layout.places(key), layout }
    }

    /// The same for the columns that the table has now.
    pub fn present_shape(&self) -> Shape {
        self.shape(&self.described.table.columns, &self.described.table.key)
    }

    fn check_identity(&self, member: &Row) -> Result<(), Failure> {
        let (name, is_full): (&str, bool) = (member.get(0), member.get(1));
        let Described { table, details, .. } = &self.described;
        let mut fields = self.present_shape().layout.fields.into_iter();
        let large =
            fields.find(|field| details[field.index].is_toastable && !table.key.contains(&field.index));
        let message = match large {
            _ if member.get(4) => format!(
                "the primary key of {name} is deferrable, so two rows can share it; make it NOT DEFERRABLE"
            ),
            _ if !member.get::<_, bool>(2) => {
                format!("{name} does not log its primary key; run `ALTER TABLE {name} REPLICA IDENTITY FULL`")
            }
            Some(field) if member.get(3) && !is_full => format!(
                "an update of {name} would leave out a large `{}` that it does not change; run \
                 `ALTER TABLE {name} REPLICA IDENTITY FULL`, or do not read that column",
                field.column.name
            ),
            _ => return Ok(()),
        };
        Err(Failure::new(ErrorKind::Config, message))
    }
}

/// The server does not send them. They are refused if they are named, and otherwise not copied either.
fn leave_out_generated(described: &mut Described, wanted: Wanted) -> Result<(), Failure> {
    let Described { table, details, .. } = described;
    for field in wanted.layout(&table.name, &table.columns, &table.key).fields.iter().rev() {
        let index = field.index;
        if !details[index].is_generated {
            continue;
        }
        if wanted.is_by_name() || table.key.contains(&index) {
            let message = format!(
                "`{}` of {} is generated, and the server does not replicate such columns; compute it in the job",
                field.column.name, table.name
            );
            return Err(Failure::new(ErrorKind::Config, message));
        }
        table.columns.remove(index);
        details.remove(index);
        table.key.iter_mut().filter(|place| **place > index).for_each(|place| *place -= 1);
    }
    Ok(())
}
