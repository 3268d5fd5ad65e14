// The JSON at /data and /explain, as src/serve and src/watch write it. What is not known is null.

/** Events a second, by counter. Those at zero are left out. */
export type Rates = Record<string, number | undefined>;

export type Severity = "fine" | "warning" | "unknown" | "critical";

export interface Answer {
  severity: Severity;
  verdict: string;
  basis: string | null;
  findings: { severity: Severity; what: string; remedy: string }[];
}

export interface RedisNode {
  address: string;
  role: "primary" | "replica" | "spare";
  error: string | null;
  down_ms: number | null;
  reads: number | null;
}

export interface Policy {
  prefix: string;
  rates: Rates;
  level: number;
  is_breaker_open: boolean;
}

export interface Filter {
  name: string;
  state: string;
  is_troubled: boolean;
  shards_read: number;
  items: number;
  bytes: number;
  fill_ratio: number;
  estimated_error_rate: number;
  mark_age_ms: number | null;
}

export interface Feed {
  name: string;
  prefixes: string[];
  state: string;
  age_ms: number | null;
  barriers: number | null;
  failures: number | null;
  mean_ms: number | null;
}

export interface Summary {
  answers: { database: Answer; readers: Answer };
  nodes: RedisNode[];
  rates: Rates | null;
  is_partial: boolean;
  has_unseen_loads: boolean;
  waiters: number | null;
  null_markers: number | null;
  breakers_open: number | null;
  follower_lag_ms: number | null;
  tags: { invalidations_per_second: number; history_ms: number; entries: number } | null;
  policies: Policy[];
  hot_keys: [key: string, reads: number][];
  filters: { listed: Filter[]; left_out: number; is_complete: boolean; unlisted_bytes: number };
  feeds: Feed[];
}

export interface Point {
  seconds: number;
  unix_ms: number;
  rates: Rates | null;
  is_partial: boolean;
  levels: Record<string, number>;
}

export interface Data {
  interval_ms: number;
  now: Summary;
  points: Point[];
}

export interface Explanation {
  headline: string;
  reason: string;
  rows: [label: string, fact: string][];
  /** Each may end with a command, on a line of its own. */
  advice: string[];
}

/** One line or area of a chart. */
export interface Series {
  name: string;
  colour: string;
  value: (point: Point) => number;
}

/** What a chart has drawn, for its cursor. */
export interface Plot {
  points: Point[];
  series: Series[];
  x: (seconds: number) => number;
}

export type Content = Node | string;
