// One cache's writes, with the fallbacks for moving slots and full servers.

import { FIVE_MINUTES } from "../checks.js";
import type { Command } from "../connection/driver.js";
import { codeOf, isMoving, isUnavailable } from "../connection/failures.js";
import type { Link } from "../connection/link.js";
import { callPrimaries } from "../connection/primaries.js";
import type { RowOptions, TagOptions } from "../options.js";
import type { Lease } from "./lease.js";
import { type Table, timed } from "./table.js";

/** What a loader found. With nothing stored, there is no such row. */
export interface Row extends RowOptions {
  stored?: Buffer;
}

/** What the database did to a row. */
export interface Change {
  isDeletion?: boolean;
  soft?: number;
}

/** Stores a value or a null marker, unless the row says not to. False if the token no longer holds. */
export async function fill({ link, times }: Table, lease: Lease, row: Row): Promise<boolean> {
  if (row.store === false) return lease.release();
  const { stored, ttl, tags = [] } = row;
  const command: Command = stored
    ? [
        "GUARD.SETJITTER",
        lease.key,
        stored,
        ...timed(ttl ?? times.ttl),
        ...timed(times.jitter),
        ...(times.stale === Infinity ? ["STALE", "FOREVER"] : timed(times.stale, "STALE")),
        ...timed(times.early, "EARLY"),
      ]
    : ["GUARD.SETNULL", lease.key, ...timed(ttl ? Math.min(ttl, FIVE_MINUTES) : times.nullTtl)];
  command.push("TOKEN", lease.token);
  if (tags.length > 0) command.push("TAGS", String(tags.length), ...tags);
  const reply = await link.call(command);
  lease.forget();
  return reply !== null;
}

/** Tells the row's key, the filter and the neighbouring versions. Each is tried, whichever fails. */
export function announce(table: Table, id: string, change: Change): Promise<void> {
  const { link, keys } = table;
  const own = change.isDeletion ? markDeleted(link, keys.key(id)) : invalidate(table, id, change);
  const others = keys
    .neighbourKeys(id)
    .map((key) => ofNeighbour(table, link.call([...invalidation(table, key, change), "CACHED"])));
  return allOf([own, ...others]);
}

/** A user who may not touch version 1's keys runs no such version. */
export function ofNeighbour({ keys }: Table, write: Promise<unknown>): Promise<unknown> {
  return write.catch((error) => {
    if (keys.hasVersion || codeOf(error) !== "NOPERM") throw error;
  });
}

/** Removes what the key holds, for a row that has not changed. */
export function remove(link: Link, key: string): Promise<unknown> {
  return link.call(["GUARD.INVALIDATE", key]);
}

/** Opens the gate of a filter that lacks adds of ours, and makes its rebuild due. */
export function reportLostAdds({ link, keys }: Table): Promise<void> {
  return allOf(keys.filters.map((name) => link.call(["GUARD.BFSUSPEND", name, "LOST"])));
}

export function invalidateTag(
  link: Link,
  tag: string,
  { soft, settle }: TagOptions,
): Promise<void> {
  const options = [...timed(soft, "SOFT"), ...timed(settle, "SETTLE")];
  return callPrimaries(link, ["GUARD.INVALIDATETAG", tag, ...options]);
}

/** Waits for all. An outage comes before any other failure, since it gets a write retried. */
export async function allOf(writes: Promise<unknown>[]): Promise<void> {
  const results = await Promise.allSettled(writes);
  const failures = results.filter((result) => result.status === "rejected");
  const worst = failures.find(({ reason }) => isUnavailable(reason)) ?? failures[0];
  if (worst) throw worst.reason;
}

function invalidation({ times }: Table, key: string, { soft }: Change): Command {
  return ["GUARD.INVALIDATE", key, ...timed(soft, "SOFT"), ...timed(times.settle, "SETTLE")];
}

async function invalidate(table: Table, id: string, change: Change): Promise<unknown> {
  const { link, keys } = table;
  const key = keys.key(id);
  const filter = keys.filterFor(id);
  const command = invalidation(table, key, change);
  if (filter === undefined) return link.call(command);
  if (link.canShareCommand(key, filter)) {
    try {
      return await link.call([...command, "FILTER", filter, id]);
    } catch (error) {
      if (!isMoving(error)) throw error;
    }
  }
  // The old value must go even if the filter's node is down.
  return allOf([link.call(["GUARD.BFADD", filter, id]), link.call(command)]);
}

function markDeleted(link: Link, key: string): Promise<unknown> {
  return link.call(["GUARD.SETNULL", key, "DELETED"]).catch((error) => {
    if (codeOf(error) !== "OOM") throw error;
    // A full server has no room for a marker, but the old value must still go.
    return remove(link, key);
  });
}
