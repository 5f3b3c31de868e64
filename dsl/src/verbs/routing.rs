use std::sync::Arc;

use serde::Serialize;

use crate::exec::{Poster, Router, Site};
use crate::plan::{Flow, Hosts, Mail, NodeRole};
use crate::{Data, Error, ErrorKind, Stream};

/// One worker's share of a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Partition {
    /// Which one it is, from 0.
    pub index: usize,
    /// How many there are.
    pub count: usize,
}

impl Partition {
    /// The `index`th of `count` partitions.
    pub fn new(index: usize, count: usize) -> Self {
        Self { index, count }
    }

    pub(crate) fn of(site: &Site) -> Self {
        Self::new(site.worker, site.workers)
    }
}

impl<T: Data> Stream<T> {
    /// Spreads the tuples evenly over all workers. It gives up their order.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect_with};
    /// let config = Config::new().workers(3);
    /// let shares = collect_with(config, [0..6], |all| all.shuffle().partition_aggregate(Count))?;
    /// assert_eq!(shares, [2, 2, 2]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn shuffle(self) -> Stream<T> {
        self.deal("shuffle", false)
    }

    /// Spreads the tuples evenly over the workers of the process that they are in. It gives up their order.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect_with};
    /// let config = Config::new().workers(3);
    /// let shares = collect_with(config, [0..6], |all| all.local_or_shuffle().partition_aggregate(Count))?;
    /// assert_eq!(shares, [2, 2, 2]);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias = "localOrShuffle")]
    #[track_caller]
    pub fn local_or_shuffle(self) -> Stream<T> {
        self.deal("local_or_shuffle", true)
    }

    /// Brings tuples with equal keys to one worker: the same one that holds the key in any state, unless a
    /// [`parallelism_hint`](Self::parallelism_hint) follows.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect_with};
    /// let config = Config::new().workers(3);
    /// let mut shares = collect_with(config, [[('a', 1), ('a', 2)]], |all| all.partition_by(|pair| pair.0).partition_aggregate(Count))?;
    /// shares.sort();
    /// assert_eq!(shares, [0, 0, 2]);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias = "partitionBy")]
    #[track_caller]
    pub fn partition_by<K: Serialize>(self, key: impl Fn(&T) -> K + Send + Sync + 'static) -> Stream<T> {
        self.post_by_key("partition_by", key).into_stream("partition_by", NodeRole::Operator)
    }

    /// Sends each tuple to the partition that `choose` names, given the tuple and the number of partitions.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect_with};
    /// let config = Config::new().workers(3);
    /// let mut shares = collect_with(config, [0..6], |all| all.partition(|&n, _| n / 4).partition_aggregate(Count))?;
    /// shares.sort();
    /// assert_eq!(shares, [0, 2, 4]);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias = "CustomStreamGrouping")]
    #[track_caller]
    pub fn partition(self, choose: impl Fn(&T, usize) -> usize + Send + Sync + 'static) -> Stream<T> {
        let choose = Arc::new(choose);
        let mail = self.post("partition", Hosts::All, move |wiring| {
            let choose = choose.clone();
            let probe = wiring.probe();
            move |tuple: T, poster: &mut Poster<T>, _: &mut Router| {
                let count = poster.hosts().len();
                match choose(&tuple, count) {
                    index if index < count => poster.post(index, tuple),
                    index => {
                        let message =
                            format!("partition {index} was chosen, but the last one is {}", count - 1);
                        probe.fail(Error::new(ErrorKind::Input, message));
                    }
                }
            }
        });
        mail.into_stream("partition", NodeRole::Operator)
    }

    /// Sends every tuple to every worker.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect_with};
    /// let config = Config::new().workers(3);
    /// let shares = collect_with(config, [0..6], |all| all.broadcast().partition_aggregate(Count))?;
    /// assert_eq!(shares, [6, 6, 6]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn broadcast(self) -> Stream<T>
    where
        T: Clone,
    {
        self.post_to_all("broadcast").into_stream("broadcast", NodeRole::Operator)
    }

    /// Sends every tuple to the first worker.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect_with};
    /// let config = Config::new().workers(3);
    /// let shares = collect_with(config, [0..6], |all| all.global().partition_aggregate(Count))?;
    /// assert_eq!(shares, [6]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn global(self) -> Stream<T> {
        self.gather_on("global", Hosts::First, NodeRole::Operator)
    }

    /// Sends all tuples of a batch to one worker, which changes from batch to batch.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect_with};
    /// let config = Config::new().workers(3);
    /// let shares = collect_with(config, [0..6, 0..2], |all| all.batch_global().partition_aggregate(Count))?;
    /// assert_eq!(shares, [6, 2]);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias = "batchGlobal")]
    #[track_caller]
    pub fn batch_global(self) -> Stream<T> {
        self.gather_batch("batch_global", NodeRole::Operator)
    }

    #[track_caller]
    pub(crate) fn gather_batch(self, verb: &'static str, role: NodeRole) -> Stream<T> {
        // A query ends on the first worker, so going there now saves an exchange.
        let spread = self.source.flow() == Flow::Batches && self.hosts() != Hosts::First;
        self.gather_on(verb, if spread { Hosts::ByTxid } else { Hosts::First }, role)
    }

    #[doc(hidden)]
    #[track_caller]
    pub fn gather_on(self, verb: &'static str, host: Hosts, role: NodeRole) -> Stream<T> {
        if self.hosts() == host {
            return self;
        }
        let route =
            |tuple: T, poster: &mut Poster<T>, _: &mut Router| poster.post(poster.hosts().start, tuple);
        self.post(verb, host, move |_| route).into_stream(verb, role)
    }

    #[doc(hidden)]
    #[track_caller]
    pub fn post_by_key<K: Serialize>(
        self,
        verb: &'static str,
        key: impl Fn(&T) -> K + Send + Sync + 'static,
    ) -> Mail<T> {
        let key = Arc::new(key);
        self.post(verb, Hosts::All, move |_| {
            let key = key.clone();
            move |tuple: T, poster: &mut Poster<T>, router: &mut Router| {
                poster.post(router.owner(&key(&tuple), poster.hosts().len()), tuple);
            }
        })
    }

    #[doc(hidden)]
    #[track_caller]
    pub fn post_to_all(self, verb: &'static str) -> Mail<T>
    where
        T: Clone,
    {
        let route = |tuple: T, poster: &mut Poster<T>, _: &mut Router| {
            poster.hosts().for_each(|worker| poster.post(worker, tuple.clone()));
        };
        self.post(verb, Hosts::All, move |_| route)
    }

    #[track_caller]
    fn deal(self, verb: &'static str, stay_local: bool) -> Stream<T> {
        let mail = self.post(verb, Hosts::All, move |wiring| {
            let mut turn = wiring.env().site.worker;
            move |tuple: T, poster: &mut Poster<T>, _: &mut Router| {
                let all = poster.hosts();
                let local = &poster.env().site.local;
                let near = local.start..local.end.min(all.end);
                let hosts = if stay_local && !near.is_empty() { near } else { all };
                turn = turn.wrapping_add(1);
                poster.post(hosts.start + turn % hosts.len(), tuple);
            }
        });
        mail.into_stream(verb, NodeRole::Operator)
    }
}

impl<T: Send + 'static> Stream<T> {
    /// Has the last repartitioning before this point use at most `partitions` workers; of several hints, the
    /// largest holds. Spouts and stored states always use every worker, and ignore it.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect_with};
    /// let config = Config::new().workers(3);
    /// let shares = collect_with(config, [0..6], |all| all.shuffle().parallelism_hint(2).partition_aggregate(Count))?;
    /// assert_eq!(shares, [3, 3]);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias = "parallelismHint")]
    #[track_caller]
    pub fn parallelism_hint(self, partitions: usize) -> Stream<T> {
        if partitions == 0 {
            let refused = self.node("parallelism_hint");
            refused.misuse("the hint must be at least 1");
            return refused.output();
        }
        let node = &self.source;
        node.topology.edit(|plan| {
            let home = plan.nodes[node.id].home;
            let home = &mut plan.nodes[home];
            if home.takes_hint {
                let earlier = if let Hosts::AtMost(earlier) = home.hosts { earlier } else { 0 };
                home.hosts = Hosts::AtMost(partitions.max(earlier));
            }
        });
        self
    }
}
