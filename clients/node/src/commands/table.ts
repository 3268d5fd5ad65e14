// One cache as the server sees it: its names and its times.

import type { Link } from "../connection/link.js";
import type { CacheOptions } from "../options.js";
import { Deadline } from "../waiting.js";
import type { KeySpace } from "./keys.js";

export interface Table {
  link: Link;
  features: Features;
  keys: KeySpace;
  times: Pick<
    CacheOptions<never>,
    "ttl" | "jitter" | "stale" | "early" | "nullTtl" | "lease" | "settle"
  >;
}

/** The options of GUARD.GET that an older module lacks. */
export type Features = Record<"BRIEF" | "GATE", Feature>;

export class Feature {
  #missing?: Deadline;

  get isUsable(): boolean {
    return this.#missing === undefined || this.#missing.hasPassed;
  }

  /** For a minute: the module may be upgraded meanwhile. */
  noteMissing(): void {
    this.#missing = new Deadline(60_000);
  }
}

export function duration(time: number): string {
  return `${Math.ceil(time)}ms`;
}

/** The words for a time that may not be set, with the option's name if it has one. */
export function timed(time: number | undefined, ...name: string[]): string[] {
  return time === undefined ? [] : [...name, duration(time)];
}
