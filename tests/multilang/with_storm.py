"""Bolts on Storm's own adapter."""

import sys

import storm


class Split(storm.BasicBolt):
    def process(self, tup):
        storm.logDebug("splitting")
        storm.rpcMetrics("lines", 1)
        for word in tup.values[0].split():
            if word == "poison":
                raise ValueError("a bad word")
            storm.emit([word, len(word)])


class Unanchored(storm.Bolt):
    def process(self, tup):
        storm.emit([100 // tup.values[0]])
        storm.ack(tup)


globals()[sys.argv[1]]().run()
