// One call of `get` or `getMany`. It leads the keys that nobody in this process is reading, then
// follows the others. It never waits while it holds a lease, so batches cannot deadlock.

import { saysNoRow, UNGUARDED } from "../commands/answer.js";
import { NO_PROOF, type Question } from "../commands/ask.js";
import type { Lease } from "../commands/lease.js";
import type { Row } from "../commands/writes.js";
import type { Outcome } from "../outcome.js";
import { Deadline, TIMED_OUT, within } from "../waiting.js";
import { Flight, type Landing } from "./flights.js";
import type { RowLoader } from "./loader.js";
import type { Caller, Leased, Loads, Result } from "./loads.js";
import { type Holdings, holdsKey, holdsOutageTurn } from "./nesting.js";
import { type DecodedAnswer, type Led, type Manner, type Reader, UNDECODABLE } from "./reader.js";

/** For a refusal that the server gave no time for. */
const RETRY_AFTER = 1000;

type LedAndLeased = Led & Leased;

export class Read<T> {
  readonly #askedAt = performance.now();
  #deadline: Deadline;
  readonly #outer: Holdings | undefined;
  readonly #outcomes = new Map<string, Outcome<T>>();
  /** The flights that have yet to land, by key, and the leases that may still be owed. */
  readonly #flights = new Map<string, Flight>();
  readonly #leases: Lease[] = [];
  /** Being loaded by another process. */
  readonly #busy: Led[] = [];
  /** In need of a barrier on that key. */
  readonly #doubts: [Led, string][] = [];

  constructor(
    private readonly reader: Reader<T>,
    private readonly loads: Loads<T>,
    private readonly loader: RowLoader<T>,
    private readonly manner: Manner,
  ) {
    this.#deadline = new Deadline(reader.options.maxWait ?? 5000);
    this.#outer = reader.shared.nesting.current;
  }

  /** The ids must differ. Each gets an outcome, as does a key that the caller has begun to lead. */
  async run(ids: string[], begun?: Led): Promise<Map<string, Outcome<T>>> {
    try {
      if (begun) await this.#lead([begun]);
      for (let open = ids; open.length > 0;) open = await this.#round(open);
      return this.#outcomes;
    } finally {
      // After an error or an abort. The leases go first, so that a follower can take them.
      this.#leases.forEach((lease) => lease.drop());
      this.#flights.forEach((flight) => flight.land());
    }
  }

  /** Gives the ids that must be read again. */
  async #round(ids: string[]): Promise<string[]> {
    const { caller, signal } = this.manner;
    const { flights, link, barriers } = this.reader.shared;
    signal?.throwIfAborted();
    const led: Led[] = [];
    const followed = new Map<string, Promise<Landing | undefined>>();
    for (const id of ids) {
      const question = this.reader.question(id, this.manner);
      const kept = holdsKey(this.#outer, question.key) ? undefined : this.reader.kept(question);
      if (kept) {
        this.#outcomes.set(id, kept.outcome);
        continue;
      }
      // The flight's leader may be waiting for the loader that we are in, or for its turn.
      const isAlone = holdsKey(this.#outer, question.key) || holdsOutageTurn(this.#outer);
      const other = isAlone ? undefined : flights.find(question, this.reader.loadLimit);
      if (other) {
        followed.set(id, other.follow(caller, this.#askedAt));
      } else {
        const flight = new Flight(question.key, caller);
        if (!isAlone) flights.add(question, flight);
        led.push({ question, flight });
      }
    }
    if (led.length > 0) await this.#lead(led);
    // The leader may need a whole timeout to find that Redis is down, and two barriers.
    const patience = new Deadline(this.#deadline.left + link.timeout + 2 * barriers.wait);
    const again: string[] = [];
    for (const [id, landed] of followed) {
      const landing = await within(landed, patience.left, signal);
      const outcome = landing === TIMED_OUT ? refusal("BUSY") : landing && this.#own(landing);
      if (outcome) this.#outcomes.set(id, outcome);
      else again.push(id);
    }
    return again;
  }

  /** This caller's copy of another's outcome. The leader's cache may have had another codec. */
  #own({ outcome, stored, error }: Landing): Outcome<T> | undefined {
    if (!outcome) throw error;
    if (stored === undefined) return { ...outcome } as Outcome<T>;
    const value = this.reader.decode(stored);
    return value === UNDECODABLE ? undefined : ({ status: outcome.status, value } as Outcome<T>);
  }

  async #lead(led: Led[]): Promise<void> {
    for (const { flight } of led) this.#flights.set(flight.key, flight);
    await this.#askAndSettle(led);
    for (;;) {
      if (this.#doubts.length > 0) {
        await this.#confirm(this.#doubts.splice(0));
        continue;
      }
      const first = this.#deadline.hasPassed ? undefined : this.#busy.pop();
      if (!first) break;
      const answer = await this.reader.awaitFill(first, this.#deadline, this.manner.signal);
      if (answer) await this.#settle([[first, this.#noteLease(answer)]]);
      else this.#busy.push(first);
      await this.#askAndSettle(this.#busy.splice(0));
    }
    for (const led of this.#busy.splice(0))
      this.#finish(led, { outcome: refusal("BUSY", led.leaseLeft) });
  }

  /** Sends every read before it waits for any reply, and hears them all, as any may bring a lease. */
  async #askAndSettle(led: Led[]): Promise<void> {
    const ask = async (it: Led): Promise<[Led, DecodedAnswer<T>]> => {
      const isOwn = holdsKey(this.#outer, it.question.key);
      return [it, isOwn ? UNGUARDED : this.#noteLease(await this.reader.ask(it))];
    };
    const asked = led.map(ask);
    await Promise.allSettled(asked);
    await this.#settle(await Promise.all(asked));
  }

  #noteLease(answer: DecodedAnswer<T>): DecodedAnswer<T> {
    answer.lease?.keepAlive();
    if (answer.lease) this.#leases.push(answer.lease);
    return answer;
  }

  /** Finishes every read that need not wait, loading where it must. */
  async #settle(answers: [Led, DecodedAnswer<T>][]): Promise<void> {
    const { loads, reader } = this;
    this.manner.signal?.throwIfAborted();
    const missed: LedAndLeased[] = [];
    const refreshes: Leased[] = [];
    const unguarded: Led[] = [];
    for (const [led, answer] of answers) {
      const { status, lease, ms, stored } = answer;
      const { id } = led.question;
      if (status === "MISS" && lease) {
        missed.push({ ...led, id, lease });
      } else if (status === "BUSY") {
        led.leaseLeft = ms;
        this.#busy.push(led);
      } else if (status === "UNGUARDED") {
        const kept = answer.isOutage && reader.kept(led.question, true);
        if (kept) this.#finish(led, kept);
        else unguarded.push({ ...led, isInOutage: answer.isOutage });
      } else if (status === "UNCONFIRMED") {
        this.#doubts.push([led, answer.barrier ?? reader.table.keys.prefix]);
      } else {
        if (lease) refreshes.push({ id, lease });
        this.#finish(led, { outcome: outcomeOf(answer), stored });
      }
    }
    if (refreshes.length > 0 && !reader.options.refreshInline) {
      for (const { lease } of refreshes) this.#leases.splice(this.#leases.indexOf(lease), 1);
      loads.refreshInBackground(this.loader, refreshes.splice(0));
    }
    if (missed.length > 0) await this.#loadMissed(missed);
    if (refreshes.length > 0) await this.#refreshInline(refreshes);
    if (unguarded.length > 0) await this.#loadUnguarded(unguarded);
  }

  /** Runs a load that must not wait for any key that this read leads. */
  async #holding<R>(load: (caller: Caller<T>) => Promise<R>): Promise<R> {
    const keys = new Set(this.#flights.keys());
    const holdings = { keys, hasOutageTurn: false, outer: this.#outer };
    return load({ loader: this.loader, signal: this.manner.signal, holdings }).finally(() =>
      keys.clear(),
    );
  }

  async #loadMissed(missed: LedAndLeased[]): Promise<void> {
    const { loads } = this;
    const ids = missed.map(({ id }) => id);
    const noRow = await this.#holding((caller) => loads.probe(caller, ids));
    const markers = missed.filter(({ id }) => noRow.has(id));
    const wanted = missed.filter(({ id }) => !noRow.has(id));
    this.#finishAll(
      markers,
      await Promise.all(markers.map(({ lease }) => loads.store(lease, { value: null }))),
    );
    if (wanted.length === 0) return;
    this.#finishAll(wanted, await this.#holding((caller) => loads.underLeases(caller, wanted)));
  }

  /** Followers already have the old values, and so does this caller if the refresh fails. */
  async #refreshInline(refreshes: Leased[]): Promise<void> {
    const results = await this.#holding((caller) => this.loads.refresh(caller, refreshes));
    results.forEach(({ outcome }, at) => outcome && this.#outcomes.set(refreshes[at]!.id, outcome));
  }

  async #loadUnguarded(led: Led[]): Promise<void> {
    const ids = led.map(({ question }) => question.id);
    // A loader's read of its own keys is part of a load that is allowed.
    const needsTurn = led.some(({ question }) => !holdsKey(this.#outer, question.key));
    const { local } = this.reader.shared;
    const tickets = led.map((it) => (it.isInOutage ? local?.begin(it.question.key) : undefined));
    const keep = (row: Row, at: number) =>
      tickets[at] && this.reader.keepForOutage(tickets[at], row);
    const results = await this.#holding((caller) =>
      this.loads.unguarded(caller, ids, needsTurn, this.#deadline.left, keep),
    ).finally(() => tickets.forEach((ticket) => ticket && local?.end(ticket)));
    this.#finishAll(led, results ?? led.map(() => ({ outcome: refusal("LIMITED") })));
  }

  /** Reads them again, each with its barrier's proof or with none. */
  async #confirm(doubts: [Led, string][]): Promise<void> {
    const { shared, counts } = this.reader;
    const timeLeft = this.#deadline.left;
    const keys = doubts.map(([, key]) => key);
    const proofs = await shared.barriers.pass(keys, this.manner.signal);
    this.#deadline = new Deadline(timeLeft);
    doubts.forEach(([{ question }], at) => {
      question.after = proofs[at] ?? NO_PROOF;
      if (question.after === NO_PROOF) counts.unconfirmed++;
      // The caller has been checked and counted once already.
      if (question.maxStaleness === undefined) question.caller = undefined;
    });
    await this.#askAndSettle(doubts.map(([led]) => led));
  }

  #finishAll(led: Led[], results: Result<T>[]): void {
    results.forEach((result, at) => this.#finish(led[at]!, result));
    const failure = results.find(({ outcome }) => !outcome);
    if (failure) throw failure.error;
  }

  #finish({ question, flight }: Led, result: Result<T>): void {
    this.#flights.delete(flight.key);
    flight.land(this.#isDated(question, result) ? { ...result, isOutdated: true } : result);
    if (result.outcome) this.#outcomes.set(question.id, result.outcome);
  }

  /** Whether what a read has found is of no use to a caller who began after it. */
  #isDated({ maxStaleness }: Question, { outcome, stored, error }: Result<T>): boolean {
    // An own error, such as "not found", is a fact about the row.
    const hasNoRow = outcome ? saysNoRow(outcome.status) : this.loads.isOwn(error);
    if (maxStaleness !== undefined) return hasNoRow || stored !== undefined;
    return hasNoRow && this.reader.asker.doubtsAbsence;
  }
}

function refusal(status: "BUSY" | "LIMITED", retryAfter = RETRY_AFTER): Outcome<never> {
  return { status, retryAfter };
}

function outcomeOf<T>({ status, value, ms }: DecodedAnswer<T>): Outcome<T> {
  switch (status) {
    case "HIT":
    case "STALE":
      return { status, value: value as T };
    case "NULL":
    case "ABSENT":
    case "INVALID":
      return { status, value: null };
    case "FAILED":
    case "LIMITED":
    case "CHALLENGE":
      return { status, retryAfter: ms };
    default:
      return refusal("BUSY");
  }
}
