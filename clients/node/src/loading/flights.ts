// The reads under way in this process, so that callers of one key share one request.

import type { Outcome } from "../outcome.js";

export interface Landing {
  /** Without one, the loader failed with `error`. */
  outcome?: Outcome<unknown>;
  /** Each caller decodes a row of its own, which it may then change. */
  stored?: Buffer;
  error?: unknown;
  /** The row may have changed since the flight began, and a later caller may have seen that. */
  isOutdated?: boolean;
}

export class Flight {
  readonly begun = performance.now();
  #followers?: ((landing?: Landing) => void)[];

  /** Nobody can join a flight that has no table. */
  constructor(
    readonly key: string,
    readonly caller: string | undefined,
    private readonly table?: Map<string, Flight>,
  ) {
    table?.set(key, this);
  }

  /** With no landing, the followers try for themselves. Only the first call counts. */
  land(landing?: Landing): void {
    if (this.table?.get(this.key) === this) this.table.delete(this.key);
    this.#followers?.splice(0).forEach((tell) => tell(landing));
  }

  /** Undefined if the leader's outcome is not good for this caller, who must then ask again. */
  follow(caller: string | undefined, askedAt: number): Promise<Landing | undefined> {
    return new Promise((resolve) => {
      (this.#followers ??= []).push((landing) => {
        const status = landing?.outcome?.status;
        const isAnothers =
          (status === "LIMITED" || status === "CHALLENGE") && caller !== this.caller;
        const isTooOld = landing?.isOutdated && askedAt > this.begun;
        resolve(isAnothers || isTooOld ? undefined : landing);
      });
    });
  }
}

export class Flights {
  readonly #usual = new Map<string, Flight>();
  readonly #fresh = new Map<string, Flight>();

  table(isFresh: boolean): Map<string, Flight> {
    return isFresh ? this.#fresh : this.#usual;
  }

  /** After a write, later callers must not join a read that began before it. */
  detach(key: string): void {
    this.#usual.delete(key);
    this.#fresh.delete(key);
  }

  detachAll(): void {
    this.#usual.clear();
    this.#fresh.clear();
  }
}
