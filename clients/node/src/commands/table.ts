// One cache as the server sees it: its names and its times.

import type { Link } from "../connection/link.js";
import type { CacheOptions } from "../options.js";
import type { KeySpace } from "./keys.js";

export interface Table {
  link: Link;
  keys: KeySpace;
  times: Pick<
    CacheOptions<never>,
    "ttl" | "jitter" | "stale" | "early" | "nullTtl" | "lease" | "loadTimeout" | "settle"
  >;
}

export function duration(time: number): string {
  return `${Math.ceil(time)}ms`;
}

/** The words for a time that may not be set, with the option's name if it has one. */
export function timed(time: number | undefined, ...name: string[]): string[] {
  return time === undefined ? [] : [...name, duration(time)];
}
