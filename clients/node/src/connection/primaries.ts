// Reaches every primary of a cluster. The drivers know only the nodes that have slots.

import { isIP } from "node:net";
import { addressOf, type Command, type NodeName, ONLY } from "./driver.js";
import { failureOf } from "./failures.js";
import type { Link } from "./link.js";

/** Each round needs a primary that the round before did not know. */
const MOST_ROUNDS = 8;

export async function listPrimaries(link: Link): Promise<NodeName[]> {
  const { driver } = link;
  if (!driver.isCluster) return [ONLY];
  const live = driver.nodes().filter((node) => !link.health.down.has(node));
  const asked = live[Math.floor(Math.random() * live.length)];
  const ask: Command = ["CLUSTER", "NODES"];
  const listing = String(await link.call(ask, { node: asked }));
  const { host } = addressOf(asked ?? driver.nodeOf("NODES"));
  const announced = listing.split("\n").flatMap((line) => primaryIn(line, host) ?? []);
  const primaries = announced.map((address) => driver.nameOf?.(address) ?? address);
  if (primaries.length === 0) throw failureOf(ask, new Error("it names no primary"));
  link.lines.keepPrimaries(primaries);
  return primaries;
}

/** Succeeds once a topology, read after the command, has no primary that did not take it. */
export async function callPrimaries(link: Link, command: Command): Promise<void> {
  if (!link.driver.isCluster) return void (await link.call(command, { node: ONLY }));
  const calls = new Map<NodeName, Promise<unknown>>();
  let primaries = await listPrimaries(link);
  for (let round = 0; round < MOST_ROUNDS; round++) {
    for (const node of primaries) {
      if (!calls.has(node)) calls.set(node, link.call(command, { node, isOnOwnLine: true }));
    }
    await Promise.allSettled(calls.values());
    primaries = await listPrimaries(link);
    if (primaries.every((node) => calls.has(node))) {
      // A node that failed, and is no longer a primary, does not matter.
      for (const node of primaries) await calls.get(node);
      return;
    }
  }
  throw failureOf(command, new Error("the cluster's primaries keep changing"));
}

/** Each primary's id and slots, by its own account. A half-moved slot is in brackets. */
export async function ownSlots(link: Link): Promise<string> {
  if (!link.driver.isCluster) return "";
  const all: string[] = [];
  for (const node of await listPrimaries(link)) {
    const listing = String(await link.call(["CLUSTER", "NODES"], { node, isOnOwnLine: true }));
    const own = listing.split("\n").find((line) => line.includes(" myself,")) ?? "";
    all.push(own.split(" ").toSpliced(1, 7).join(" "));
  }
  return all.sort().join("\n");
}

/** Reads a line of CLUSTER NODES: `id ip:port@bus,hostname flags ... slots`. */
function primaryIn(line: string, askedHost: string): string | undefined {
  const [, address = "", flagList = "", , , , , , firstSlots] = line.trim().split(" ");
  const flags = flagList.split(",");
  const isGone = flags.includes("fail") || flags.includes("noaddr");
  if (!flags.includes("master") || (isGone && firstSlots === undefined)) return undefined;
  const [endpoint = "", hostname] = address.split(",");
  const { host, port } = addressOf(endpoint.split("@")[0] ?? "");
  // A certificate is for the kind of address that the application's client uses.
  return `${(!isIP(askedHost) && hostname) || host || askedHost}:${port}`;
}
