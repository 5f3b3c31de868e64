//! Rows without their types, so that differential's operators are compiled once, here, and not for each view.

use std::any::Any;
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::rc::Rc;

use crate::Key;

/// A key or value that a view can join, aggregate or rank. Every such type implements it.
///
/// Rows that compare equal must be interchangeable.
#[diagnostic::on_unimplemented(
    message = "a view cannot join, aggregate or rank `{Self}`",
    note = "it needs `Clone`, `Ord`, `Hash` and serde's traits; for floats, use whole units such as cents"
)]
pub trait Row: Key + Ord {}
impl<T: Key + Ord> Row for T {}

/// A key or a value. It is compared only with others of its type.
#[derive(Clone)]
pub(super) struct Datum(Rc<dyn Erased>);

trait Erased: Any {
    fn compare(&self, other: &Datum) -> Ordering;
    fn feed(&self, hasher: &mut dyn Hasher);
}

impl<T: Ord + Hash + 'static> Erased for T {
    fn compare(&self, other: &Datum) -> Ordering {
        self.cmp(other.get())
    }

    fn feed(&self, mut hasher: &mut dyn Hasher) {
        self.hash(&mut hasher);
    }
}

impl Datum {
    pub(super) fn new<T: Ord + Hash + 'static>(value: T) -> Self {
        Self(Rc::new(value))
    }

    pub(super) fn get<T: 'static>(&self) -> &T {
        (&*self.0 as &dyn Any).downcast_ref().expect("a collection holds rows of one type")
    }

    pub(super) fn cloned<T: Clone + 'static>(&self) -> T {
        self.get::<T>().clone()
    }
}

impl Ord for Datum {
    fn cmp(&self, other: &Self) -> Ordering {
        if Rc::ptr_eq(&self.0, &other.0) { Ordering::Equal } else { (*self.0).compare(other) }
    }
}

impl PartialOrd for Datum {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Datum {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Datum {}

impl Hash for Datum {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (*self.0).feed(hasher);
    }
}

impl fmt::Debug for Datum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Datum")
    }
}
