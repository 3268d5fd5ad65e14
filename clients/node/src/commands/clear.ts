// Removes one cache's values, and nothing else that shares their prefix.

import { isUtf8 } from "node:buffer";
import { codeOf, isMoving } from "../connection/failures.js";
import type { Line } from "../connection/line.js";
import { callPrimaries, listPrimaries } from "../connection/primaries.js";
import { TOKEN_PREFIX } from "./lock.js";
import type { Table } from "./table.js";
import { allOf, remove } from "./writes.js";

const KEYS_A_SCAN = "1000";
/** Past the end of the longest token. */
const LAST_BYTE_READ = "63";
const HEX_OR_UUID = /^([\da-f]{32}|[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12})$/i;

/** `known` has the prefixes of all the client's caches. */
export async function clear({ link, keys }: Table, known: string[]): Promise<void> {
  // While one primary is down, each retry would otherwise empty the others again.
  await callPrimaries(link, ["PING"]);
  for (const node of await listPrimaries(link)) {
    const line = link.lines.toPrimary(node);
    for (const prefix of keys.prefixes) {
      const longer = known.filter((other) => other.length > prefix.length);
      for await (const found of scan(line, prefix)) {
        const ours = found.filter((key) => !longer.some((other) => key.startsWith(other)));
        await allOf(ours.map(async (key) => (await isCached(line, key)) && remove(link, key)));
      }
    }
  }
}

async function* scan(line: Line, prefix: string): AsyncGenerator<string[]> {
  const pattern = `${prefix.replace(/[*?[\]\\]/g, "\\$&")}*`;
  let cursor = "0";
  do {
    const reply = await line.call(["SCAN", cursor, "MATCH", pattern, "COUNT", KEYS_A_SCAN]);
    const [next, keys] = reply as [Buffer, Buffer[]];
    cursor = String(next);
    // No client makes a key that is not UTF-8.
    yield keys.filter((key) => isUtf8(key)).map(String);
  } while (cursor !== "0");
}

async function isCached(line: Line, key: string): Promise<boolean> {
  try {
    const type = String(await line.call(["TYPE", key]));
    if (type !== "string") return type === "guard-ent";
    return !isLock(key, String(await line.call(["GETRANGE", key, "0", LAST_BYTE_READ])));
  } catch (error) {
    // It has just become an entry, or has left with its slot.
    if (codeOf(error) === "WRONGTYPE") return true;
    if (isMoving(error)) return false;
    throw error;
  }
}

/** Older clients' tokens have no prefix. Such a string may as well be a value, so the key decides. */
function isLock(key: string, value: string): boolean {
  if (value.startsWith(TOKEN_PREFIX)) return HEX_OR_UUID.test(value.slice(TOKEN_PREFIX.length));
  return HEX_OR_UUID.test(value) && key.split(":").includes("lock");
}
