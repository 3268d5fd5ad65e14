import { Cache } from "./cache.js";
import {
  checkCache,
  checkCount,
  checkGuard,
  checkKnown,
  checkName,
  checkOptionalTime,
  checkTag,
  checkTime,
} from "./checks.js";
import { type Lock, LockRequest } from "./commands/lock.js";
import { duration } from "./commands/table.js";
import { driverFor } from "./connection/adapt.js";
import type { RedisConnection } from "./connection/driver.js";
import { codeOf, isUnavailable, isWriteRefusal } from "./connection/failures.js";
import { RefusedError } from "./errors.js";
import { Shared } from "./loading/shared.js";
import { MemoryDriver } from "./memory/driver.js";
import type {
  CacheOptions,
  GuardOptions,
  LockOptions,
  TagOptions,
  ThrottleOptions,
} from "./options.js";
import type { Throttle } from "./outcome.js";
import { abortable, ignore } from "./waiting.js";

/** A client of the guard module, on the application's connection. Make one for the process. */
export class Guard {
  readonly #shared: Shared;

  constructor(connection: RedisConnection, options: GuardOptions = {}) {
    checkGuard(options);
    this.#shared =
      connection instanceof MemoryDriver
        ? new Shared(connection, { ...options, localCache: 0 })
        : new Shared(driverFor(connection), options);
  }

  /** For an application's unit tests: a Guard that needs no Redis, and shares nothing with another. */
  static inMemory(options?: GuardOptions): Guard {
    return new Guard(new MemoryDriver() as never, options);
  }

  /** @internal */
  get shared(): Shared {
    return this.#shared;
  }

  /** For a service that should not start without Redis: rejects if that is down or lacks this module. */
  async check(): Promise<void> {
    const { link } = this.#shared;
    await link.call(["GUARD.GET_RO", this.#key("guard:check")]).catch((error) => {
      // The server knows the command, and that is all that was asked.
      if (codeOf(error) !== "NOPERM" && !isWriteRefusal(error)) throw error;
    });
    // Each primary's version is checked before its first command. One that is down is no failure.
    const hello = (node: string) => link.call(["HELLO"], { node });
    for (const result of await Promise.allSettled(link.driver.nodes().map(hello))) {
      if (result.status === "rejected" && !isUnavailable(result.reason)) throw result.reason;
    }
  }

  /** Makes the cache whose keys have this prefix. Make each once, and keep it. */
  cache<T = unknown>(prefix: string, options: CacheOptions<T> = {}): Cache<T> {
    checkCache(prefix, options);
    const cache = new Cache(this.#shared, prefix, { ...options });
    this.#shared.writer.tables.set(cache.table.keys.prefix, cache.table);
    return cache;
  }

  /**
   * Call after the database commits a change: removes whatever was loaded with this tag, in every
   * cache. If a primary is unavailable this rejects, and the write is kept and retried.
   */
  async invalidateTag(tag: string, options: TagOptions = {}): Promise<void> {
    checkTag(tag);
    checkKnown(options, "soft settle");
    checkOptionalTime("soft", options.soft, 1);
    checkOptionalTime("settle", options.settle, 1);
    await this.#shared.writer.write({ kind: "tag", tag, options: { ...options } });
  }

  /**
   * Takes a lock, or gives null if it is still taken after `wait`. One that does not reach the
   * replicas in time is given back, with an UnavailableError.
   */
  async lock(key: string, options: LockOptions = {}): Promise<Lock | null> {
    checkKnown(options, "length wait signal");
    const { length = 10_000, wait = 0, signal } = options;
    checkTime("length", length, 1);
    if (wait !== Infinity) checkTime("wait", wait, 0);
    signal?.throwIfAborted();
    const request = new LockRequest(this.#shared.link, this.#key(key), length);
    return abortable(
      request.acquire(wait, signal),
      signal,
      (lock) => void lock?.release().catch(ignore),
    );
  }

  /** Runs `work` under a lock. It rejects with a RefusedError if the lock is still taken after `wait`. */
  async withLock<R>(
    key: string,
    work: (lock: Lock) => R | PromiseLike<R>,
    options?: LockOptions,
  ): Promise<R> {
    const lock = await this.lock(key, options);
    if (!lock) throw new RefusedError("BUSY", 1000);
    let result;
    try {
      result = await work(lock);
    } catch (error) {
      await lock.release().catch(ignore);
      throw error;
    }
    await lock.release();
    return result;
  }

  /** Counts a call against a limit for any span of `window`. */
  async throttle(key: string, options: ThrottleOptions): Promise<Throttle> {
    checkKnown(options, "limit window cost");
    const { limit, window, cost = 1 } = options;
    checkCount("limit", limit, 0);
    checkCount("cost", cost, 0);
    checkTime("window", window, 1);
    const words = [this.#key(key), String(limit), duration(window), "COST", String(cost)];
    // The application's client may send it again after a reconnection, and it would count twice.
    const sent = this.#shared.link.call(["GUARD.THROTTLE", ...words], { isOnOwnLine: true });
    const reply = (await sent) as unknown[];
    return {
      allowed: Number(reply[0]) === 1,
      remaining: Number(reply[1]),
      retryAfter: Number(reply[2]),
    };
  }

  /** Whether no primary can be reached. One that only refuses writes is no outage. */
  get isInOutage(): boolean {
    return this.#shared.link.health.isInOutage;
  }

  /** How many answers the local cache holds. */
  get localEntries(): number {
    return this.#shared.local?.size ?? 0;
  }

  /** How many keys and tags have a failed write that is still being retried. */
  get pendingWrites(): number {
    return this.#shared.backlog.size;
  }

  /** How many failed writes there has been no room to keep. */
  get droppedWrites(): number {
    return this.#shared.backlog.dropped;
  }

  /** Stops retries, renewals and filter builds, and closes our own connections, not the application's. */
  close(): void {
    const { link, backlog, life } = this.#shared;
    if (link.isClosed) return;
    const lost = backlog.list("row", "tag", "suspend", "clear").length;
    if (lost > 0) link.logger.error(`the Guard is closed, and ${lost} pending writes are lost`);
    life.abort();
    link.close();
  }

  #key(key: string): string {
    checkName("key", key);
    return this.#shared.link.driver.keyPrefix + key;
  }
}
