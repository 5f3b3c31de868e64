// What the server sends: the structs of `leister::metrics`, as serde writes them.

interface Duration {
  secs: number;
  nanos: number;
}

interface Histogram {
  counts: number[];
}

interface BatchTimes {
  txid: number;
  records: number;
  opened: Duration;
  processed: Duration | null;
  commit_began: Duration | null;
  committed: Duration | null;
  discarded: Duration | null;
}

interface Metrics {
  topology: string;
  status: string;
  uptime: Duration;
  workers: number;
  committed: number;
  batches_in_flight: number;
  replays: number;
  rejected: number;
  late: number;
  queries_answered: number;
  queries_failed: number;
  batch_latency: Histogram;
  commit_latency: Histogram;
  query_latency: Histogram;
  spouts: { name: string; records: number; bytes: number; backlog: number | null }[];
  states: { name: string; keys: number; cache_bytes: number }[];
  operator_tuples: number[];
  recent_batches: BatchTimes[];
  recent_errors: { at: { secs_since_epoch: number }; message: string }[];
}

interface GraphNode {
  kind: string;
  verb: string;
  name: string | null;
  location: string;
  function: string | null;
}

interface GraphEdge {
  from: number;
  to: number;
  exchange: boolean;
  read: boolean;
}

interface Graph {
  nodes: GraphNode[];
  edges: GraphEdge[];
}

interface Topology {
  graph: Graph;
  functions: string[];
  /** The upper bound of each bucket of a histogram but the last, in seconds. */
  bounds: number[];
}
