// The public settings. Every time is in milliseconds.

import type { Codec } from "./codec.js";
import type { Outcome } from "./outcome.js";

/** The number 7 and the string "7" are one id. */
export type Id = string | number | bigint;

type Awaitable<T> = T | PromiseLike<T>;

/** `console`, pino and winston all fit. */
export interface Logger {
  info(message: string): void;
  warn(message: string): void;
  error(message: string): void;
}

/** Runs each read of so many ids, and each load. `redis-guard/opentelemetry` makes one. */
export interface Telemetry {
  read<T>(cache: string, ids: number, read: () => Promise<Outcome<T>[]>): Promise<Outcome<T>[]>;
  load<R>(cache: string, load: () => Promise<R>): Promise<R>;
}

export interface GuardOptions {
  /** How long Redis may take before it counts as down. 2,000. */
  timeout?: number;
  /** How many answers to keep in this process, for hits with no round trip and for outages. None. */
  localCache?: number;
  /** How long the local cache may keep an ABSENT, or an answer with tags. 1,000. */
  absentTtl?: number;
  /** How long the local cache stands in for a Redis that is down. 300,000. */
  outageServing?: number;
  /** How many loads may run at once while Redis grants no leases. 16. */
  outageLoads?: number;
  /** How many refreshes may run in the background. 8. */
  backgroundRefreshes?: number;
  /** How many connections may be opened to wait for other processes. 32. */
  waitingConnections?: number;
  /** How many keys and tags with a failed write are kept and retried. 10,000. */
  pendingWrites?: number;
  /**
   * How many reads may wait for a barrier at once. Past that, a read loads. With 0, "no such row" is
   * never confirmed. 10,000.
   */
  confirmations?: number;
  /** How long a barrier may take, up to a minute. Its reads then load. 1,000. */
  confirmWait?: number;
  /** The least time between two barriers of one cache. 1. */
  confirmInterval?: number;
  /**
   * How long a lock or its renewal may take to reach the replicas that could be promoted. With 0 it
   * counts at once, and a failover can grant it twice. 1,000.
   */
  replicaWait?: number;
  /** For node-redis, where Sentinel itself needs a password. A lock asks it about a late replica. */
  sentinelLogin?: { username?: string; password: string };
  /** Hears of outages, dropped writes, and failed refreshes and builds. Standard error. */
  logger?: Logger;
  /** Makes spans and metrics of reads and loads. None. */
  telemetry?: Telemetry;
}

/** A time that is not set comes from the server's policy. */
export interface CacheOptions<T> {
  /** By default JSON, with Date, BigInt, Map, Set and bytes. */
  codec?: Codec<T>;
  /** Turns away the ids that this filter does not know. */
  filter?: string;
  /** Builds the filter in the background whenever it needs that. */
  filterSource?: FilterSource;
  /** Spreads the keys and the filter over that many hash tags, for a cluster. */
  shards?: number;
  /** Puts `v<version>:` before the keys. Writes also invalidate the versions before and after. */
  version?: number;
  /** How long a value is fresh. */
  ttl?: number;
  /** The most that is added to `ttl` at random. */
  jitter?: number;
  /** How much longer a value is served while it is refreshed. `Infinity` is for ever. */
  stale?: number;
  /** Refreshes a value that is read this close to the end of its freshness. */
  early?: number;
  /** How long "no such row" is cached. */
  nullTtl?: number;
  /** How long a dead loader holds up the others. A live one renews its lease. */
  lease?: number;
  /** For loaders on a lagging replica: what is filled this soon after a change expires then. */
  settle?: number;
  /**
   * On a followed cache: no read returns anything that a commit had replaced this long before it
   * began. 0 is as consistent as the database. With no follower, every read loads.
   */
  maxStaleness?: number;
  /** How long a read waits for another caller's load before it is BUSY. 5,000. */
  maxWait?: number;
  /**
   * How long a load may hold up other callers. The loader is not cancelled. If it is not set, that
   * is 30,000 in this process, and the policy's `load_timeout` in others.
   */
  loadTimeout?: number;
  /** How long nobody loads a key after the database failed its loader. 1,000. */
  backoff?: number;
  /** Makes the caller who is asked for a refresh wait for it, and get the new row. */
  refreshInline?: boolean;
  /**
   * Says which of a loader's errors are no failure of the database. They start no back-off. By
   * default, all but those that `isDatabaseFailure` knows.
   */
  ownErrors?: (error: unknown) => boolean;
  /** Asks a replica which of these ids exist, while most loads find nothing. Needs `settle`. */
  probe?: (ids: string[]) => Awaitable<Iterable<Id>>;
}

export interface Abortable {
  signal?: AbortSignal;
}

/** Returns the row, or null or undefined if there is none. A background refresh has no signal. */
export type Loader<T, I> = (id: I, context: Abortable) => Awaitable<T | null | undefined>;

/** Returns a Map, or `[id, row]` pairs. An id that it leaves out has no row. */
export type BatchLoader<T, I> = (
  ids: I[],
  context: Abortable,
) => Awaitable<Iterable<readonly [Id, T | null | undefined]>>;

export interface ReadOptions<T, I> extends Abortable {
  /** Never takes a stale value. */
  fresh?: boolean;
  /** Replaces the cache's `maxStaleness`. 0 is a consistent read. */
  maxStaleness?: number;
  /** Who is asking, for the policy's defence. */
  caller?: string;
  /** Says how to store what was just loaded: a row, or null for "no such row". */
  describe?: (row: T | null, id: I) => RowOptions;
}

export interface RowOptions {
  /** Invalidating any of these removes the row from the cache. */
  tags?: readonly string[];
  /** Replaces the cache's `ttl`, or for "no such row" its `nullTtl`, up to 5 min. */
  ttl?: number;
  /** With false, the callers who share this load get the row, and no cache keeps it. */
  store?: boolean;
}

export interface TagOptions {
  /** The old values are served as stale for up to this long, while they are reloaded. */
  soft?: number;
  /** For loaders on a lagging replica: the tag is invalidated again after this long. */
  settle?: number;
}

export interface LockOptions extends Abortable {
  /** How long the lock outlives a holder that dies. A live one renews it. 10,000. */
  length?: number;
  /** How long to wait for a lock that is taken. 0. */
  wait?: number;
}

export interface ThrottleOptions {
  /** The most that is allowed in any span of `window`. */
  limit: number;
  window: number;
  /** What this call counts as. 1; 0 only looks. */
  cost?: number;
}

/** Lists every id, from the database's primary. */
export type Scan = (context: Abortable) => Awaitable<Iterable<Id> | AsyncIterable<Id>>;

export interface FilterSize {
  /** The ids expected in all shards together. */
  capacity: number;
  /** The share of unknown ids that pass. 0.01. */
  errorRate?: number;
  /** How long the filter gates without another build. No limit by default. */
  trust?: number;
}

export interface FilterSource extends FilterSize {
  scan: Scan;
  /** The time between scheduled builds. */
  every: number;
}

/** BUSY: another instance is building. EMPTY: there were no ids, so nothing was committed. */
export type Rebuild = "COMMITTED" | "BUSY" | "EMPTY";
