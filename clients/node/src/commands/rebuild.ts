// Reserves, loads and commits every shard of a filter under one token.

import type { Command } from "../connection/driver.js";
import type { FilterSize, Rebuild, Scan } from "../options.js";
import { abortable, Deadline } from "../waiting.js";
import { spell } from "./keys.js";
import { randomToken } from "./lease.js";
import { type Table, timed } from "./table.js";

const BATCH = 10_000;
/** The server gives a silent build away after a minute. */
const LONGEST_BATCH = 1000;

/** `scan` is called only once the build is reserved, so that no new row is missed. */
export async function rebuild(
  table: Table,
  size: FilterSize,
  scan: Scan,
  signal?: AbortSignal,
): Promise<Rebuild> {
  const { link, keys } = table;
  const token = randomToken();
  const capacity = String(Math.ceil(size.capacity / keys.filters.length));
  const errorRate = (size.errorRate ?? 0.01).toFixed(12);
  const reserved: string[] = [];
  try {
    // In shard order, so that rivals meet at the first and exactly one goes on.
    for (const filter of keys.filters) {
      signal?.throwIfAborted();
      reserved.push(filter);
      const reserve: Command = ["GUARD.BFRESERVE", filter, errorRate, capacity, "TOKEN", token];
      if ((await link.call(reserve)) === null) return "BUSY";
    }
    if (!(await abortable(load(table, token, scan, signal), signal))) return "EMPTY";
    // The first shard goes last: it keeps rivals out until the end.
    for (const filter of reserved.toReversed()) {
      await link.call(["GUARD.BFCOMMIT", filter, token, ...timed(size.trust, "TRUST")]);
      reserved.pop();
    }
    return "COMMITTED";
  } finally {
    // Waits for the replies, so that the caller can try again at once.
    await Promise.allSettled(reserved.map((it) => link.call(["GUARD.BFABORT", it, token])));
  }
}

/** False if there were no ids. */
async function load(
  { link, keys }: Table,
  token: string,
  scan: Scan,
  signal?: AbortSignal,
): Promise<boolean> {
  const loads = new Map<string, Command>();
  let count = 0;
  let due = new Deadline(LONGEST_BATCH);
  const flush = async () => {
    signal?.throwIfAborted();
    await Promise.all([...loads.values()].map((command) => link.call(command)));
    loads.clear();
    due = new Deadline(LONGEST_BATCH);
  };
  for await (const found of await scan({ signal })) {
    const id = spell(found);
    const filter = keys.filterFor(id) ?? "";
    const command: Command = loads.get(filter) ?? ["GUARD.BFLOAD", filter, token];
    command.push(id);
    loads.set(filter, command);
    if (++count % BATCH === 0 || due.hasPassed) await flush();
  }
  await flush();
  return count > 0;
}
