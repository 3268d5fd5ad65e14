// Makes a write, and keeps trying in the background if Redis is unavailable.

import { clear } from "../commands/clear.js";
import type { Table } from "../commands/table.js";
import { announce, type Change, invalidateTag, reportLostAdds } from "../commands/writes.js";
import { isUnavailable, messageOf } from "../connection/failures.js";
import type { Link } from "../connection/link.js";
import { later } from "../waiting.js";
import type { Backlog, Write } from "./backlog.js";
import type { Flights } from "./flights.js";
import type { LocalCache } from "./local.js";

const FIRST_PAUSE = 50;
const LONGEST_PAUSE = 1000;
/** Writes that are in flight together. */
const BATCH = 512;

export function* inBatches<T>(items: T[], size = BATCH): Generator<T[]> {
  for (let at = 0; at < items.length; at += size) yield items.slice(at, at + size);
}

export class Writer {
  /** The last cache made for each prefix. */
  readonly tables = new Map<string, Table>();
  /** The prefixes of stores, whose keys may have no other copy: a dropped write clears none. */
  readonly stores = new Set<string>();
  #isRetrying = false;

  constructor(
    private readonly link: Link,
    private readonly backlog: Backlog,
    private readonly flights: Flights,
    private readonly local: LocalCache | undefined,
  ) {}

  /** Those of all this client's caches and stores. */
  get prefixes(): string[] {
    return [...this.tables.values()].flatMap(({ keys }) => keys.prefixes).concat(...this.stores);
  }

  /** The first attempt. It reports a failure even when it keeps the write. */
  async write(write: Write, change: Change = {}, isRepeat = false): Promise<void> {
    // Also before: a read that follows a write which is not awaited must not be a local hit.
    if (this.local) this.forgetReads(write);
    try {
      await this.#make(write, change, isRepeat);
    } catch (error) {
      if (isUnavailable(error) && !this.link.isClosed) {
        this.backlog.keep(write, this.tables.values());
        if (!this.#isRetrying) void this.#retry();
      }
      throw error;
    } finally {
      this.forgetReads(write);
    }
  }

  async #make(write: Write, change: Change, isRepeat = false): Promise<void> {
    switch (write.kind) {
      case "row":
        return announce(write.table, write.id, change);
      case "tag":
        return invalidateTag(this.link, write.tag, write.options);
      case "suspend":
        return reportLostAdds(write.table);
      case "clear": {
        await clear(write.table, this.prefixes);
        if (!isRepeat) this.#clearAgainWhenSettled(write.table);
      }
    }
  }

  /** A key that was not there to clear may be filled from a lagging replica during the window. */
  #clearAgainWhenSettled(table: Table): void {
    if (!table.times.settle) return;
    later(table.times.settle, () => {
      this.write({ kind: "clear", table }, {}, true).catch((error) => {
        this.link.logger.warn(
          `a cache was not cleared at the end of its settle window: ${messageOf(error)}`,
        );
      });
    });
  }

  /** No reply names its tags, so a tag's invalidation detaches every read. */
  forgetReads(write: Write): void {
    if (write.kind === "tag") this.local?.forgetTagged();
    else if (write.kind !== "row") this.local?.clear();
    if (write.kind !== "row") return this.flights.detach();
    const { keys } = write.table;
    for (const key of [keys.key(write.id), ...keys.neighbourKeys(write.id)]) {
      this.flights.detach(key);
      this.local?.invalidate(key);
    }
  }

  async #retry(): Promise<void> {
    const { link, backlog } = this;
    this.#isRetrying = true;
    let pause = FIRST_PAUSE;
    while (!backlog.isEmpty) {
      // Other processes serve old values until this is done, so a new connection ends the pause.
      await link.health.bell.sleep(pause);
      if (link.isClosed) break;
      const hasProgressed = !link.health.isInOutage && (await this.#round());
      pause = hasProgressed ? FIRST_PAUSE : Math.min(2 * pause, LONGEST_PAUSE);
    }
    this.#isRetrying = false;
  }

  /** True if any write was made. */
  async #round(): Promise<boolean> {
    const { backlog } = this;
    const writes = backlog.list("suspend", "tag", "row");
    // Turned, so that the keys of one dead node cannot always come first.
    const start = Math.floor(Math.random() * writes.length);
    const turned = [...writes.slice(start), ...writes.slice(0, start)];
    let hasProgressed = false;
    for (const batch of [...inBatches(turned), ...inBatches(backlog.list("clear"), 1)]) {
      const results = await Promise.allSettled(batch.map((write) => this.#attempt(write)));
      const failures = results.filter((result) => result.status === "rejected");
      const refusal = failures.find(({ reason }) => !isUnavailable(reason));
      if (refusal) {
        this.link.logger.warn(
          `a pending write was refused, and will be tried again: ${messageOf(refusal.reason)}`,
        );
      }
      hasProgressed ||= results.some((result) => result.status === "fulfilled" && result.value);
      // Redis still takes nothing, and need not hear all the rest.
      if (failures.length === BATCH) break;
    }
    return hasProgressed;
  }

  /** False if it is not this write's turn. */
  async #attempt(write: Write): Promise<boolean> {
    if (write.kind === "clear" && this.backlog.owesSuspension(write.table)) return false;
    // Always hard: a late marker could hide a row that was created again.
    await this.#make(write, {});
    this.forgetReads(write);
    this.backlog.settle(write);
    return true;
  }
}
