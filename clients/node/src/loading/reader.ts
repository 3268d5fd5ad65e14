// One cache's reads of single keys: what Redis answers, less what this process must not serve.

import { type Codec, json, type Stored, takesText } from "../codec.js";
import { type Answer, UNGUARDED } from "../commands/answer.js";
import { Asker, type Question } from "../commands/ask.js";
import type { Table } from "../commands/table.js";
import { remove } from "../commands/writes.js";
import type { CacheOptions } from "../options.js";
import type { Counts } from "../outcome.js";
import { type Deadline, ignore } from "../waiting.js";
import type { Flight } from "./flights.js";
import type { Shared } from "./shared.js";

export const UNDECODABLE = Symbol("undecodable");

export interface DecodedAnswer<T> extends Answer {
  value?: T;
}

/** One call's options. */
export interface Manner {
  fresh?: boolean;
  maxStaleness?: number;
  caller?: string;
  signal?: AbortSignal;
}

/** A key that this read asks for, on behalf of all in this process. */
export interface Led {
  question: Question;
  flight: Flight;
  /** Its first command, if that has been sent. */
  sent?: Promise<unknown>;
  /** A read may remove an undecodable value once. */
  hasRemoved?: boolean;
  /** From the last BUSY. */
  leaseLeft?: number;
}

export class Reader<T> {
  readonly asker: Asker;
  readonly codec: Codec<T>;
  /** How long a load may hold up others in this process. */
  readonly loadLimit: number;
  // prettier-ignore
  readonly counts: Counts = {
    hit: 0, stale: 0, loaded: 0, null: 0, absent: 0, invalid: 0,
    busy: 0, failed: 0, limited: 0, challenge: 0,
    unconfirmed: 0, loads: 0, failedLoads: 0, probes: 0, loadTime: 0,
  };
  readonly #takesText: boolean;

  constructor(
    readonly shared: Shared,
    readonly table: Table,
    readonly options: CacheOptions<T>,
  ) {
    this.codec = options.codec ?? json();
    this.#takesText = takesText(this.codec);
    this.asker = new Asker(table, shared.barriers.confirms, this.#takesText);
    this.loadLimit = options.loadTimeout ?? 30_000;
  }

  question(id: string, manner: Manner): Question {
    const { keys } = this.table;
    const {
      fresh: isFresh = false,
      caller,
      maxStaleness: most = this.options.maxStaleness,
    } = manner;
    // Rounded down, since it is a promise.
    const maxStaleness = most === undefined ? undefined : Math.floor(most);
    return { id, key: keys.key(id), filter: keys.filterFor(id), isFresh, caller, maxStaleness };
  }

  decode(stored: Stored): T | typeof UNDECODABLE {
    try {
      // A copy, since other callers share these bytes, and a row may be a view of them.
      return this.codec.decode(this.#takesText ? (stored as Buffer) : Buffer.from(stored));
    } catch {
      return UNDECODABLE;
    }
  }

  async ask(led: Led): Promise<DecodedAnswer<T>> {
    const { backlog, link } = this.shared;
    const { question, sent } = led;
    led.sent = undefined;
    if (!sent && backlog.covers(this.table, question.key)) return UNGUARDED;
    if (question.maxStaleness === 0 && question.after === undefined) {
      return { status: "UNCONFIRMED", ms: 0 };
    }
    const shunsTagged = backlog.hasTags;
    const answer = await this.asker.ask(question, sent);
    const isShunned = shunsTagged && answer.isTagged;
    const decoded = this.#accept(answer, isShunned);
    if (decoded) return decoded;
    if (isShunned || led.hasRemoved) return UNGUARDED;
    led.hasRemoved = true;
    const reply = await remove(link, question.key).catch(ignore);
    return reply === undefined ? UNGUARDED : this.ask(led);
  }

  /** Undefined means "ask again". */
  async awaitFill(
    { question }: Led,
    deadline: Deadline,
    signal?: AbortSignal,
  ): Promise<DecodedAnswer<T> | undefined> {
    const shunsTagged = this.shared.backlog.hasTags;
    const answer = await this.asker.awaitFill(question, deadline, signal);
    return answer && this.#accept(answer, shunsTagged && answer.isTagged);
  }

  #accept(answer: Answer, isShunned?: boolean): DecodedAnswer<T> | undefined {
    const value = answer.stored && this.decode(answer.stored);
    if (!isShunned && value !== UNDECODABLE) return { ...answer, value };
    answer.lease?.drop();
    return undefined;
  }
}
