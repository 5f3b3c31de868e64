//! What an operator may see of the users' data.

use leister_dsl::__private::{Observing, add_browser};

use super::{Config, Shows};
use crate::Topology;

impl Config {
    /// Samples the keys that go to each state, and shows the hottest in the metrics. The default is off.
    pub fn hot_keys(mut self, show: bool) -> Self {
        self.settings.shows.hot_keys = show;
        self
    }

    /// Shows the text of recent rejected and late tuples in the metrics, and all that their causes quote. The default
    /// is off.
    pub fn tuple_text(mut self, show: bool) -> Self {
        self.settings.shows.tuple_text = show;
        self
    }

    /// Lets the dashboard look up any key of any state, and page through one. The default is off.
    #[cfg(feature = "server")]
    pub fn browse_states(mut self, allow: bool) -> Self {
        self.settings.shows.states = allow;
        self
    }

    /// Gives the topology the function that browses it, if that is needed.
    pub(crate) fn observe(&self, topology: &Topology) -> Observing {
        let Shows { hot_keys, tuple_text, states } = self.settings.shows;
        // The processes of a cluster must have the same plan, though only the first serves.
        let browser = (states || self.cluster.is_some()).then(|| add_browser(topology));
        Observing { hot_keys, tuple_text, browser, describe: None }
    }
}
