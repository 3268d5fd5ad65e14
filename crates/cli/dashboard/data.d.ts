// The JSON at /data, as src/serve/history.rs and src/watch/summary.rs write it.

/** Events a second, by counter. */
export type Rates = Record<string, number | undefined>;

export interface Point {
  seconds: number;
  rates: Rates | null;
  levels: Record<string, number>;
}

export interface Filter {
  shards: number;
  gating: number;
  building: boolean;
  saturated: boolean;
  inherited: boolean;
  items: number;
  bytes: number;
  fill_ratio: number;
  estimated_error_rate: number;
}

export interface Summary {
  nodes: string[];
  errors: string[];
  rates: Rates;
  waiters: number;
  null_markers: number;
  policies: Record<string, { level: number; rates: Rates }>;
  hot_keys: [key: string, reads: number][];
  filters: Record<string, Filter>;
}

export interface Data {
  now: Summary;
  points: Point[];
}

/** One line or area of a chart. */
export interface Series {
  name: string;
  colour: string;
  value: (point: Point) => number;
}
