"""Bolts on pystorm."""

import sys

from pystorm import BatchingBolt, Bolt


class Fragile(Bolt):
    def process(self, tup):
        for word in tup.values.line.split():
            if word == "poison":
                raise ValueError("a bad word")
            self.emit([word, len(word)], need_task_ids=len(word) > 2)


class Split(Fragile):
    exit_on_exception = False


class Total(BatchingBolt):
    def process_batch(self, key, tups):
        self.emit([sum(tup.values[0] for tup in tups)])


globals()[sys.argv[1]]().run()
