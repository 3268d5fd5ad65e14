// The reads under way in this process, so that callers of one key share one request.

import type { Stored } from "../codec.js";
import type { Question } from "../commands/ask.js";
import type { Outcome } from "../outcome.js";

const FEWEST_TO_SWEEP = 256;

export interface Landing {
  /** Without one, the loader failed with `error`. */
  outcome?: Outcome<unknown>;
  /** Each caller decodes a row of its own, which it may then change. */
  stored?: Stored;
  error?: unknown;
  /** The row may have changed since the flight began, and a later caller may have seen that. */
  isOutdated?: boolean;
}

export class Flight {
  readonly begun = performance.now();
  hasLanded = false;
  #followers?: ((landing?: Landing) => void)[];

  constructor(
    readonly key: string,
    readonly caller: string | undefined,
  ) {}

  /** With no landing, the followers try for themselves. Only the first call counts. */
  land(landing?: Landing): void {
    this.hasLanded = true;
    this.#followers?.splice(0).forEach((tell) => tell(landing));
  }

  /** Undefined if the leader's outcome is not good for this caller, who must then ask again. */
  follow(caller: string | undefined, askedAt: number): Promise<Landing | undefined> {
    return new Promise((resolve) => {
      (this.#followers ??= []).push((landing) => {
        const status = landing?.outcome?.status;
        const isAnothers =
          (status === "LIMITED" || status === "CHALLENGE") && caller !== this.caller;
        const isTooOld = landing?.isOutdated && askedAt >= this.begun;
        resolve(isAnothers || isTooOld ? undefined : landing);
      });
    });
  }
}

/** Landed flights are swept out now and then: a Map that keeps emptying is rebuilt each time. */
class FlightTable {
  #flights = new Map<string, Flight>();
  #sweepAt = FEWEST_TO_SWEEP;

  /** One that is older than `limit` may never land, and is not joined. */
  find(key: string, limit: number): Flight | undefined {
    const flight = this.#flights.get(key);
    return flight?.hasLanded === false && performance.now() - flight.begun < limit
      ? flight
      : undefined;
  }

  add(key: string, flight: Flight): void {
    if (this.#flights.size >= this.#sweepAt) {
      const flying = new Map<string, Flight>();
      this.#flights.forEach((it, key) => it.hasLanded || flying.set(key, it));
      this.#flights = flying;
      this.#sweepAt = FEWEST_TO_SWEEP + 2 * flying.size;
    }
    this.#flights.set(key, flight);
  }

  /** Takes out one flight, or all. */
  detach(key?: string): void {
    if (key === undefined) this.#flights.clear();
    else this.#flights.delete(key);
  }
}

/** Reads share a request only if they ask the same of it. */
export class Flights {
  readonly #usual = new FlightTable();
  readonly #fresh = new FlightTable();
  /** Never detached: no later caller takes the outcome of a read with `maxStaleness` in any case. */
  readonly #bounded = new FlightTable();

  find(question: Question, limit: number): Flight | undefined {
    return this.#table(question).find(routeOf(question), limit);
  }

  add(question: Question, flight: Flight): void {
    this.#table(question).add(routeOf(question), flight);
  }

  /** After a write, later callers must not join a read that began before it. With no key, any. */
  detach(key?: string): void {
    this.#usual.detach(key);
    this.#fresh.detach(key);
  }

  #table({ isFresh, maxStaleness }: Question): FlightTable {
    return maxStaleness !== undefined ? this.#bounded : isFresh ? this.#fresh : this.#usual;
  }
}

function routeOf({ key, maxStaleness }: Question): string {
  return maxStaleness === undefined ? key : `${maxStaleness} ${key}`;
}
