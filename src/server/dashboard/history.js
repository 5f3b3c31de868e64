// The figures of the last few minutes, and the rates and quantiles that follow from them.

import { seconds } from "./format.js";

export const KEPT_SECONDS = 300;
/** Rates and quantiles cover this long, so that they do not jump with every batch. */
const WINDOW_SECONDS = 3;

/** The figures at one moment, against those of a few seconds before. */
export class Sample {
  /**
   * @param {Metrics} now
   * @param {Metrics} before
   * @param {number[]} bounds
   */
  constructor(now, before, bounds) {
    this.now = now;
    this.before = before;
    this.bounds = bounds;
    this.time = seconds(now.uptime);
  }

  /**
   * How fast a counter grows, per second. Null for the first sample.
   * @param {(metrics: Metrics) => number} counter
   */
  rate(counter) {
    const elapsed = this.time - seconds(this.before.uptime);
    return elapsed > 0 ? Math.max(0, counter(this.now) - counter(this.before)) / elapsed : null;
  }

  /**
   * An estimate, in seconds, that takes a bucket to be evenly filled. Null if nothing was timed.
   * @param {"batch_latency" | "commit_latency" | "query_latency"} name
   * @param {number} share
   */
  quantile(name, share) {
    const counts = this.now[name].counts.map((count, at) => count - this.before[name].counts[at]);
    let rank = share * counts.reduce((sum, count) => sum + count, 0);
    for (const [at, count] of counts.entries()) {
      const low = this.bounds[at - 1] ?? 0;
      if (count > 0 && rank <= count) return low + (((this.bounds[at] ?? low) - low) * rank) / count;
      rank -= count;
    }
    return null;
  }
}

/**
 * The samples with one more, less those that are too old.
 * @param {Sample[]} samples
 * @param {Metrics} now
 * @param {number[]} bounds
 */
export function extended(samples, now, bounds) {
  const time = seconds(now.uptime);
  const kept = samples.filter((sample) => sample.time > time - KEPT_SECONDS);
  const before = kept.findLast((sample) => sample.time <= time - WINDOW_SECONDS) ?? kept.at(0);
  return [...kept, new Sample(now, before?.now ?? now, bounds)];
}

/** @param {Metrics} metrics */
export const records = (metrics) => metrics.spouts.reduce((sum, spout) => sum + spout.records, 0);
