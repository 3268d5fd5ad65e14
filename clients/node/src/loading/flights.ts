// The reads under way in this process, so that callers of one key share one request.

import type { Stored } from "../codec.js";
import type { Question } from "../commands/ask.js";
import type { Outcome } from "../outcome.js";

const SLOTS = 256;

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
  route = "";
  onLanding: (() => unknown) | undefined;
  #followers?: ((landing?: Landing) => void)[];

  constructor(
    readonly key: string,
    readonly caller: string | undefined,
  ) {}

  /** With no landing, the followers try for themselves. Only the first call counts. */
  land(landing?: Landing): void {
    this.hasLanded = true;
    this.onLanding?.();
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

/**
 * Most flights have a slot, by a cheap hash of the key's end, which the next takes over once they
 * have landed. With a Map alone, which the others go to, a hit costs a tenth more.
 */
class FlightTable {
  readonly #slots = new Array<Flight | undefined>(SLOTS).fill(undefined);
  readonly #others = new Map<string, Flight>();

  /** One that is older than `limit` may never land, and is not joined. */
  find(route: string, limit: number): Flight | undefined {
    let flight = this.#slots[slotOf(route)];
    if (flight?.hasLanded !== false || flight.route !== route) {
      flight = this.#others.size > 0 ? this.#others.get(route) : undefined;
    }
    return flight && performance.now() - flight.begun < limit ? flight : undefined;
  }

  add(route: string, flight: Flight): void {
    const slot = slotOf(route);
    const holder = this.#slots[slot];
    flight.route = route;
    if (holder?.hasLanded !== false || holder.route === route) {
      this.#slots[slot] = flight;
      if (this.#others.size > 0) this.#others.delete(route);
    } else {
      this.#others.set(route, flight);
      flight.onLanding = () => this.#others.get(route) === flight && this.#others.delete(route);
    }
  }

  /** Takes out one flight, or all. */
  detach(route?: string): void {
    if (route === undefined) {
      this.#slots.fill(undefined);
      this.#others.clear();
    } else {
      if (this.#slots[slotOf(route)]?.route === route) this.#slots[slotOf(route)] = undefined;
      this.#others.delete(route);
    }
  }
}

function slotOf(route: string): number {
  let hash = 0;
  for (let at = Math.max(0, route.length - 6); at < route.length; at++) {
    hash = (hash * 10 + route.charCodeAt(at)) | 0;
  }
  return hash & (SLOTS - 1);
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
