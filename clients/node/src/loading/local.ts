// Answers kept in this process, as Redis stores them, so that each caller decodes a row of its own.
// One is a hit while tracking covers it, and after that is good only for an outage.

import { isUtf8 } from "node:buffer";
import { LRUCache } from "lru-cache";
import type { Stored } from "../codec.js";
import type { Answer } from "../commands/answer.js";
import type { Row } from "../commands/writes.js";
import type { Driver } from "../connection/driver.js";
import type { Invalidations, Tracked, Watch } from "../connection/tracking.js";

export interface Kept {
  status: "HIT" | "NULL" | "ABSENT";
  stored: Stored | undefined;
}

/** Its times are by `performance.now()`. */
interface Entry extends Kept {
  /** A row that was loaded in an outage has none. */
  watch: Watch | undefined;
  recheck: number;
  expiry: number;
  /** Nothing reports a tag's invalidation, so a tagged answer has this limit, in an outage too. */
  tagged: Ticket | undefined;
}

/** The right to keep what one read or load brings back. An invalidation takes it away. */
export interface Ticket extends Tracked {
  key: string;
  begun: number;
  tagWrites: number;
}

export class LocalCache implements Invalidations {
  readonly #entries: LRUCache<string, Entry>;
  readonly #tickets = new Map<string, Ticket>();
  #tagWrites = 0;

  constructor(
    private readonly driver: Driver,
    capacity: number,
    private readonly absentTtl: number,
    private readonly outageServing: number,
  ) {
    // With `max`, it would allocate for the whole capacity at once, and refill that at each clear.
    this.#entries = new LRUCache({ maxSize: capacity, sizeCalculation: () => 1 });
  }

  get size(): number {
    return this.#entries.size;
  }

  get(key: string): Kept | undefined {
    const entry = this.#entries.get(key);
    if (!entry?.watch) return undefined;
    const { watch, recheck } = entry;
    const now = performance.now();
    const isCovered = now < watch.trustedUntil && watch.node === this.driver.nodeOf(key);
    return isCovered && now < recheck && this.#tagsHold(entry, now) ? entry : undefined;
  }

  /** An answer that was known to be right recently enough. */
  getInOutage(key: string): Kept | undefined {
    const entry = this.#entries.get(key);
    const now = performance.now();
    if (!entry || !this.#tagsHold(entry, now)) return undefined;
    if (entry.status === "ABSENT" && now >= entry.expiry) return undefined;
    const lastKnown = Math.min(entry.expiry, entry.watch?.trustedUntil ?? Infinity);
    return now < lastKnown + this.outageServing ? entry : undefined;
  }

  /** Call before asking Redis or the database, and `end` afterwards. */
  begin(key: string): Ticket {
    const ticket = { key, begun: performance.now(), tagWrites: this.#tagWrites };
    this.#tickets.set(key, ticket);
    return ticket;
  }

  end(ticket: Ticket): void {
    if (this.#tickets.get(ticket.key) === ticket) this.#tickets.delete(ticket.key);
  }

  /** Any answer from Redis replaces what was kept, even one that is not kept itself. */
  keep(ticket: Ticket, { status, stored, ms, isTagged }: Answer): void {
    const { key, watch, begun } = ticket;
    this.#entries.delete(key);
    if (!watch || (status !== "HIT" && status !== "NULL" && status !== "ABSENT")) return;
    const left = status === "ABSENT" ? this.absentTtl : ms < 0 ? Infinity : ms;
    // Asking again half-way lets a read land in the server's early-refresh window.
    const recheck = begun + (status === "HIT" ? left / 2 : left);
    const tagged = isTagged ? ticket : undefined;
    this.#put(ticket, { status, stored, watch, recheck, expiry: begun + left, tagged });
  }

  /** Keeps a row that Redis never saw. */
  keepForOutage(ticket: Ticket, { stored, tags }: Row): void {
    const { begun } = ticket;
    const status = stored ? "HIT" : "NULL";
    const tagged = tags?.length ? ticket : undefined;
    this.#put(ticket, { status, stored, watch: undefined, recheck: begun, expiry: begun, tagged });
  }

  invalidate(key: string): void {
    this.#tickets.delete(key);
    this.#entries.delete(key);
  }

  clear(): void {
    this.#tickets.clear();
    this.#entries.clear();
  }

  /** Hides every tagged answer, those still on their way too. */
  forgetTagged(): void {
    this.#tagWrites++;
  }

  #tagsHold({ tagged }: Entry, now: number): boolean {
    return !tagged || (tagged.tagWrites === this.#tagWrites && now < tagged.begun + this.absentTtl);
  }

  #put(ticket: Ticket, entry: Entry & { stored: Buffer | undefined }): void {
    if (this.#tickets.get(ticket.key) !== ticket) return;
    (entry as Entry).stored = entry.stored && detached(entry.stored);
    this.#entries.set(ticket.key, entry);
  }
}

/** A reply is a view of a larger buffer, which it would keep alive. */
function detached(bytes: Buffer): Stored {
  return isUtf8(bytes) ? bytes.toString() : Buffer.from(new Uint8Array(bytes).buffer);
}
