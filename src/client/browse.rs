//! Reading any state as text, for the dashboard.

use leister_dsl::__private::{BrowseRequest, BrowsedPage};

use super::{Client, typed_reply};
use crate::state::ScanCursor;
use crate::{Answer, Pending};

impl Client {
    /// A static state, or a user's own, has no keys that the engine knows.
    pub(super) fn browsable(&self) -> Option<Vec<String>> {
        let maps = self.shared.plan.states.iter().filter(|state| state.entries.is_some());
        self.shared.settings.shows.states.then(|| maps.map(|state| state.name.clone()).collect())
    }

    pub(super) fn browse(
        &self,
        state: &str,
        key: Option<String>,
        cursor: ScanCursor,
    ) -> Option<Pending<Answer<BrowsedPage>>> {
        let plan = &self.shared.plan;
        let function = plan.observing.browser.filter(|_| self.shared.settings.shows.states)?;
        let state = plan.states.iter().position(|def| def.name == state && def.entries.is_some())?;
        let request = BrowseRequest { state, key, cursor };
        let (reply, pending) = typed_reply();
        let finish = Box::new(|rows| Ok(Box::new(BrowsedPage::of(rows)) as _));
        self.submit(Some(function), Box::new(move || Box::new(request.clone())), finish, reply);
        Some(pending)
    }
}
