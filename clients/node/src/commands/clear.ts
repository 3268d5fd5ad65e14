// Removes one cache's values, and nothing else that shares their prefix.

import { isUtf8 } from "node:buffer";
import type { NodeName } from "../connection/driver.js";
import type { Link } from "../connection/link.js";
import { callPrimaries, listPrimaries, ownSlots } from "../connection/primaries.js";
import type { Table } from "./table.js";
import { allOf, ofNeighbour } from "./writes.js";

/** `known` has the prefixes of all the client's caches. */
export async function clear(table: Table, known: string[]): Promise<void> {
  const { link } = table;
  // While one primary is down, each retry would otherwise empty the others again.
  await callPrimaries(link, ["PING"]);
  const before = await ownSlots(link);
  await sweep(table, known);
  // A key may have moved to a primary that had been scanned.
  const after = await ownSlots(link);
  if (after !== before || after.includes("[")) await sweep(table, known);
}

async function sweep(table: Table, known: string[]): Promise<void> {
  const { link, keys } = table;
  for (const node of await listPrimaries(link)) {
    for (const prefix of keys.prefixes) {
      const longer = known.filter((other) => other.length > prefix.length);
      for await (const found of scan(link, node, prefix)) {
        const ours = found.filter((key) => !longer.some((other) => key.startsWith(other)));
        // CACHED spares locks and keys of other types.
        const removed = allOf(ours.map((key) => link.call(["GUARD.INVALIDATE", key, "CACHED"])));
        await (prefix === keys.prefix ? removed : ofNeighbour(table, removed));
      }
    }
  }
}

async function* scan(link: Link, node: NodeName, prefix: string): AsyncGenerator<string[]> {
  const pattern = `${prefix.replace(/[*?[\]\\]/g, "\\$&")}*`;
  const options = { node, isOnOwnLine: true };
  let cursor = "0";
  do {
    const reply = await link.call(["SCAN", cursor, "MATCH", pattern, "COUNT", "1000"], options);
    const [next, keys] = reply as [Buffer, Buffer[]];
    cursor = String(next);
    // No client makes a key that is not UTF-8.
    yield keys.filter((key) => isUtf8(key)).map(String);
  } while (cursor !== "0");
}
