use std::fmt;

/// Where a function sends the tuples that it makes.
#[doc(alias = "TridentCollector")]
pub struct Emitter<'a, T> {
    outlet: &'a mut dyn FnMut(T),
}

impl<'a, T> Emitter<'a, T> {
    /// An emitter that hands each tuple to `outlet`, for testing a function or an aggregator by itself.
    ///
    /// ```
    /// # use leister::Emitter;
    /// let mut made = Vec::new();
    /// Emitter::new(&mut |tuple| made.push(tuple)).emit_all([1, 2]);
    /// assert_eq!(made, [1, 2]);
    /// # anyhow::Ok(())
    /// ```
    #[inline]
    pub fn new(outlet: &'a mut dyn FnMut(T)) -> Self {
        Self { outlet }
    }

    /// Sends one tuple on.
    #[inline]
    pub fn emit(&mut self, tuple: T) {
        (self.outlet)(tuple);
    }

    /// Sends several on, in order.
    #[inline]
    pub fn emit_all(&mut self, tuples: impl IntoIterator<Item = T>) {
        tuples.into_iter().for_each(&mut *self.outlet);
    }
}

impl<T> fmt::Debug for Emitter<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Emitter").finish_non_exhaustive()
    }
}
