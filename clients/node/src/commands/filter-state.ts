// Looks at a filter's shards, and opens their gates.

import { codeOf, isUnavailable, isUnknownCommand } from "../connection/failures.js";
import type { Link } from "../connection/link.js";
import type { Table } from "./table.js";

export interface Shard {
  name: string;
  isGating: boolean;
  /** Missing, uncommitted or lapsed. One that is only suspended is not. */
  isUnbuilt: boolean;
  isInherited: boolean;
  /** It belongs to whatever marks it. */
  isMarked: boolean;
  items: number;
  fillRatio: number;
}

export function inspectFilter({ link, keys }: Table): Promise<Shard[]> {
  return Promise.all(keys.filters.map((name) => inspectShard(link, name)));
}

export async function suspend(link: Link, shards: string[]): Promise<void> {
  await Promise.all(shards.map((name) => link.call(["GUARD.BFSUSPEND", name])));
}

/** For a filter that lacks the ids of dropped writes. A marked one gets them from its feed. */
export async function suspendUnlessMarked(table: Table): Promise<void> {
  const shards = await inspectFilter(table).catch((error) => {
    if (codeOf(error) !== "NOPERM") throw error;
    return [];
  });
  if (!shards.some((shard) => shard.isMarked)) await suspend(table.link, table.keys.filters);
}

async function inspectShard(link: Link, name: string): Promise<Shard> {
  const info = await link.call(["GUARD.BFINFO", name]).then(fieldsOf, (error) => {
    // There is no such key.
    if (codeOf(error) !== "ERR" || isUnavailable(error) || isUnknownCommand(error)) throw error;
    return new Map([["state", "missing"]]);
  });
  const isGating = info.get("gating") === "1";
  return {
    name,
    isGating,
    isUnbuilt: !isGating && (info.get("state") ?? (await explain(link, name))) !== "suspended",
    isInherited: info.get("inherited") === "1",
    isMarked: Number(info.get("mark_age")) > 0,
    items: Number(info.get("items") ?? 0),
    fillRatio: Number(info.get("fill_ratio") ?? 0),
  };
}

/** The state, from a module whose BFINFO lacks it. The first release has no EXPLAIN either. */
async function explain(link: Link, name: string): Promise<string | undefined> {
  try {
    // Any key and id will do, and the filter's own name is sure to be in its slot.
    return fieldsOf(await link.call(["GUARD.EXPLAIN", name, "FILTER", name, "0"])).get("filter");
  } catch (error) {
    if (isUnknownCommand(error)) return undefined;
    throw error;
  }
}

/** A map is an object or a flat array, by the driver and its protocol. */
function fieldsOf(reply: unknown): Map<string, string> {
  const words = (Array.isArray(reply) ? reply : Object.entries(reply as object).flat()).map(String);
  return new Map(words.flatMap((word, at) => (at % 2 ? [] : [[word, words[at + 1] ?? ""]])));
}
