use serde::Serialize;

use crate::plan::{Hosts, Verb};
use crate::{Data, Error, ErrorKind, Stream};

impl<T: Data> Stream<T> {
    /// Spreads the tuples evenly over all workers. It gives up their order.
    ///
    /// Cost: an exchange of every tuple, which its receiver holds until the batch's last has come.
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
        self.deal(Verb::Shuffle, false)
    }

    /// Spreads the tuples evenly over the workers of the process that they are in. It gives up their order.
    ///
    /// Cost: an exchange within the process, so no tuple is serialized.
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
        self.deal(Verb::LocalOrShuffle, true)
    }

    /// Brings tuples with equal keys to one worker: the same one that holds the key in any state, unless a
    /// [`parallelism_hint`](Self::parallelism_hint) follows.
    ///
    /// Cost: an exchange of every tuple, and the encoding of its key.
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
        self.exchange_by_key(Verb::PartitionBy, key).into_stream(Verb::PartitionBy)
    }

    /// Sends each tuple to the partition that `choose` names, given the tuple and the number of partitions.
    ///
    /// Cost: an exchange of every tuple, which its receiver holds until the batch's last has come.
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
        let exchange = self.exchange(Verb::Partition, move |tuple, sender, receivers, _| {
            match choose(&tuple, receivers.len()) {
                index if index < receivers.len() => sender.send(index, tuple),
                index => {
                    let message =
                        format!("partition {index} was chosen, but the last one is {}", receivers.len() - 1);
                    sender.cx.fail(Error::new(ErrorKind::Input, message));
                }
            }
        });
        exchange.into_stream(Verb::Partition)
    }

    /// Sends every tuple to every worker.
    ///
    /// Cost: a copy of every tuple for each worker.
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
        self.exchange_to_all(Verb::Broadcast).into_stream(Verb::Broadcast)
    }

    /// Sends every tuple to the first worker.
    ///
    /// Cost: an exchange of every tuple. One worker then does all that follows.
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
        self.gather_on(Verb::Global, Hosts::First, false)
    }

    /// Sends all tuples of a batch to one worker, which changes from batch to batch.
    ///
    /// Cost: an exchange of every tuple. One worker then holds the whole batch.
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
        self.gather_batch(Verb::BatchGlobal, false)
    }

    #[track_caller]
    fn deal(self, verb: Verb, stay_local: bool) -> Stream<T> {
        let exchange = self.exchange(verb, move |tuple, sender, all, number| {
            let local = &sender.cx.site.local;
            let near = local.start..local.end.min(all.end);
            let receivers = if stay_local && !near.is_empty() { near } else { all };
            sender.send(receivers.start + number % receivers.len(), tuple);
        });
        exchange.into_stream(verb)
    }
}

impl<T: Send + 'static> Stream<T> {
    /// Has the last repartitioning before this point use at most `partitions` workers; of several hints, the
    /// largest holds. Spouts and stored states always use every worker, and ignore it.
    ///
    /// Cost: none. It narrows the exchange before it.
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
            let refused = self.node(Verb::ParallelismHint);
            refused.misuse("the hint must be at least 1");
            return refused.output().0;
        }
        let placed_by = self.source.lock().placed_by;
        let mut plan = self.source.topology.plan();
        let exchange = &mut plan.nodes[placed_by];
        if exchange.takes_hint {
            let earlier = if let Hosts::AtMost(earlier) = exchange.hosts { earlier } else { 0 };
            exchange.hosts = Hosts::AtMost(partitions.max(earlier));
        }
        drop(plan);
        self
    }
}
