// What the server sends: the structs of `leister::metrics`, as serde writes them.

interface Duration {
  secs: number;
  nanos: number;
}

interface SystemTime {
  secs_since_epoch: number;
}

type LagUnit = "bytes" | "records";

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

interface SpoutMetrics {
  name: string;
  records: number;
  bytes: number;
  lag: number | null;
  lag_unit: LagUnit;
  warnings: string[];
}

interface WatermarkMetrics {
  time: string | null;
  latest: string | null;
  next_close: string | null;
  follows_clock: boolean;
  held_by: string | null;
  stuck_for: Duration | null;
  idle_count: number;
  idle: string[];
}

interface StateMetrics {
  name: string;
  keys: number;
  cache_bytes: number;
  disk_bytes: number | null;
  watermark: WatermarkMetrics | null;
  hot_keys: { key: string; share: number }[];
}

interface SetAside {
  at: SystemTime;
  late: boolean;
  operator: string;
  place: string | null;
  cause: string;
  text: string | null;
}

interface Metrics {
  /** Differs after a restart. */
  run: number;
  topology: string;
  status: string;
  standby: boolean;
  diagnosis: string | null;
  uptime: Duration;
  workers: number;
  committed: number;
  since_commit: Duration | null;
  batches_in_flight: number;
  replays: number;
  rejected: number;
  late: number;
  queries_answered: number;
  queries_failed: number;
  batch_latency: Histogram;
  commit_latency: Histogram;
  query_latency: Histogram;
  spouts: SpoutMetrics[];
  states: StateMetrics[];
  members: { address: string; is_own: boolean }[];
  by_worker: { index: number; tuples: number; busy: Duration }[];
  operator_tuples: number[];
  recent_batches: BatchTimes[];
  recent_errors: { at: SystemTime; count: number; message: string }[];
  recent_set_aside: SetAside[];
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
  label: string | null;
}

interface Graph {
  nodes: GraphNode[];
  edges: GraphEdge[];
}

interface Topology {
  graph: Graph;
  functions: string[];
  /** Null if browsing is off. */
  browsable: string[] | null;
  /** The upper bound of each bucket of a histogram but the last, in seconds. */
  bounds: number[];
}

interface StatePage {
  txid: number;
  entries: { key: string; lines: string[]; rows: number | null }[];
  next: string | null;
}

/** The reply of the DRPC function `sql_table`. */
interface SqlTable {
  columns: { name: string; kind: "text" | "number" | "json" }[];
  rows: (string | null)[][];
}
