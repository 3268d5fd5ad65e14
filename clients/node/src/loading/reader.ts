// One cache's reads of single keys: what Redis answers, less what this process must not serve.

import { type Codec, json, type Stored, takesText } from "../codec.js";
import { type Answer, answerOf, isBareValue, saysNoRow, UNGUARDED } from "../commands/answer.js";
import { Asker, type Question } from "../commands/ask.js";
import type { Table } from "../commands/table.js";
import { remove, type Row } from "../commands/writes.js";
import type { CacheOptions } from "../options.js";
import type { Counts, Outcome } from "../outcome.js";
import { type Deadline, ignore } from "../waiting.js";
import type { Flight } from "./flights.js";
import type { Ticket } from "./local.js";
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
  /** Its row may be kept for the outage in which it is loaded. */
  isInOutage?: boolean;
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
    /** The prefix, as the application gave it. */
    readonly name: string,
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

  count({ status }: Outcome<T>): void {
    if (status === "HIT") this.counts.hit++;
    else this.counts[status.toLowerCase() as keyof Counts]++;
  }

  decode(stored: Stored): T | typeof UNDECODABLE {
    try {
      // A copy, since other callers share these bytes, and a row may be a view of them.
      return this.codec.decode(this.#takesText ? (stored as Buffer) : Buffer.from(stored));
    } catch {
      return UNDECODABLE;
    }
  }

  /** What the local cache has for this read, if it may be served. */
  kept(question: Question, isOutage = false): { outcome: Outcome<T>; stored?: Stored } | undefined {
    const { local, backlog, link } = this.shared;
    const { key, isFresh, maxStaleness } = question;
    if (!local || isFresh || maxStaleness !== undefined || link.isClosed) return undefined;
    const kept = isOutage ? local.getInOutage(key) : local.get(key);
    if (!kept || this.#isDoubted(kept.status)) return undefined;
    if (!backlog.isEmpty && backlog.covers(this.table, key)) return undefined;
    const { status, stored } = kept;
    if (status !== "HIT") return { outcome: { status, value: null } };
    const value = this.decode(stored!);
    if (value === UNDECODABLE) return undefined;
    return { outcome: { status: isOutage ? "STALE" : "HIT", value }, stored };
  }

  keepForOutage(ticket: Ticket, row: Row): void {
    const { local, backlog } = this.shared;
    const isBypassed =
      backlog.covers(this.table, ticket.key) || (backlog.hasTags && Boolean(row.tags?.length));
    if (isBypassed || row.store === false || this.#isDoubted(row.stored ? "HIT" : "NULL")) return;
    local?.keepForOutage(ticket, row);
  }

  /** Sends a read's first command. `takeHit` or `ask` must follow. */
  begin(question: Question): Promise<unknown> {
    question.tracked = this.shared.local?.begin(question.key);
    return this.asker.begin(question);
  }

  /** The value, if that reply is a hit with nothing more to do. The local cache keeps it. */
  takeHit({ key, tracked }: Question, reply: unknown): Stored | undefined {
    if (isBareValue(reply)) return reply;
    const { local } = this.shared;
    if (!local) return undefined;
    const answer = answerOf(this.table, key, reply);
    if (answer.status !== "HIT" || answer.lease || answer.isTagged) return undefined;
    local.keep(tracked as Ticket, answer);
    local.end(tracked as Ticket);
    return answer.stored;
  }

  async ask(led: Led): Promise<DecodedAnswer<T>> {
    const { backlog, link, local } = this.shared;
    const { question, sent } = led;
    led.sent = undefined;
    if (!sent && backlog.covers(this.table, question.key)) return UNGUARDED;
    if (question.maxStaleness === 0 && question.after === undefined) {
      return { status: "UNCONFIRMED", ms: 0 };
    }
    const shunsTagged = backlog.hasTags;
    const asked = sent ?? this.begin(question);
    const ticket = question.tracked as Ticket | undefined;
    const answer = await this.asker.ask(question, asked).catch((error: unknown) => {
      if (ticket) local?.end(ticket);
      throw error;
    });
    const isShunned = shunsTagged && answer.isTagged;
    const decoded = this.#accept(answer, isShunned);
    if (ticket && local) {
      if (!decoded || this.#isDoubted(answer.status)) local.invalidate(question.key);
      else if (!answer.isOutage) local.keep(ticket, answer);
      local.end(ticket);
    }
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

  /** Whether such an answer is good only for the read that brought it. */
  #isDoubted(status: Answer["status"]): boolean {
    return saysNoRow(status) && this.asker.doubtsAbsence;
  }

  #accept(answer: Answer, isShunned?: boolean): DecodedAnswer<T> | undefined {
    const value = answer.stored && this.decode(answer.stored);
    if (!isShunned && value !== UNDECODABLE) return { ...answer, value };
    answer.lease?.drop();
    return undefined;
  }
}
