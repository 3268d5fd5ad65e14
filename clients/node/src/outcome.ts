/** A read that was turned away. It says nothing of whether the row exists. */
export type Refusal = "BUSY" | "FAILED" | "LIMITED" | "CHALLENGE";

/** How a read ended. `retryAfter` is in milliseconds. */
export type Outcome<T> =
  | { status: "HIT" | "STALE" | "LOADED"; value: T }
  | { status: "NULL" | "ABSENT" | "INVALID"; value: null }
  | { status: Refusal; retryAfter: number };

/** What one cache has done: reads by outcome, one for each id, and its loads. */
export interface Counts extends Record<Lowercase<Outcome<unknown>["status"]>, number> {
  /** Reads that needed a barrier and passed none, and so were treated as misses. */
  unconfirmed: number;
  /** Calls of a loader. A batch is one. */
  loads: number;
  /** Those that failed, other than with one of the application's own errors. */
  failedLoads: number;
  /** Calls of the probe. */
  probes: number;
  /** Milliseconds spent in loaders. */
  loadTime: number;
}

/** A rate limit's verdict. `retryAfter` is in milliseconds. */
export interface Throttle {
  allowed: boolean;
  remaining: number;
  retryAfter: number;
}
