// Without its `failoverDetector`, ioredis stays on a deposed primary until Sentinel demotes it,
// some ten seconds later. Every invalidation made there meanwhile would be acknowledged and lost.

import type { EventEmitter } from "node:events";
import { isIP } from "node:net";
import { ignore, later } from "../waiting.js";
import { type AddressMap, listen, mapAddress, type Sentinels, type Socket } from "./driver.js";
import { ioredis } from "./internals.js";
import { Line } from "./line.js";

const BETWEEN_CHECKS = 500;
const TIMEOUT = 2000;

export interface SentinelOptions {
  sentinels?: { host?: string; port?: number }[] | null;
  name?: string | null;
  role?: string;
  failoverDetector?: boolean;
  sentinelUsername?: string;
  sentinelPassword?: string;
  sentinelTLS?: object;
}

interface Redis extends EventEmitter {
  status: string;
  options: SentinelOptions & { natMap?: AddressMap | null };
  disconnect(reconnect?: boolean): void;
}

/** Each socket goes to the next of the client's Sentinels. */
export function sentinelsOf(
  { options }: Redis,
  socketWith: (options: object) => Socket,
): Sentinels | undefined {
  if (!options.sentinels?.length) return undefined;
  let turn = 0;
  const socket = () => {
    const sentinels = options.sentinels ?? [];
    const { host = "127.0.0.1", port = 26379 } = sentinels[turn++ % sentinels.length] ?? {};
    const login = { username: options.sentinelUsername, password: options.sentinelPassword };
    const tls = options.sentinelTLS;
    return Promise.resolve(socketWith({ sentinels: null, host, port, db: 0, ...login, tls }));
  };
  return { socket, isOurs: ({ name }) => name === options.name };
}

/** Makes the client reconnect when a Sentinel names a new primary. Returns a function to stop. */
export function followSentinels(client: Redis, sentinels?: Sentinels) {
  const { options } = client;
  if (!sentinels || options.failoverDetector) return ignore;
  let line: Line | undefined;
  let lastNamed: string | undefined;
  let isStopped = false;

  const check = async () => {
    if (!line?.isUsable) line = new Line(sentinels.socket({}), TIMEOUT);
    const reply = await line.call(["SENTINEL", "GET-MASTER-ADDR-BY-NAME", options.name ?? ""]);
    if (!Array.isArray(reply)) return line.close();
    const named = reply.join(":");
    const { host, port } = mapAddress(options.natMap, named);
    const stream = ioredis.stream(client);
    const isThere = stream?.remotePort === port && stream.remoteAddress === host;
    // A host's name never equals the socket's address, so for a name only a change counts.
    const hasChanged = lastNamed === undefined ? isIP(host) > 0 : named !== lastNamed;
    lastNamed = named;
    if (hasChanged && !isThere && client.status === "ready") client.disconnect(true);
  };

  const loop = () => {
    if (isStopped) return;
    const done = client.status === "ready" ? check().catch(ignore) : Promise.resolve();
    void done.then(() => later(BETWEEN_CHECKS, loop));
  };
  loop();
  const stopListening = listen(client, { ready: () => void check().catch(ignore), end: hangUp });
  function hangUp() {
    line?.close();
  }
  return () => {
    isStopped = true;
    stopListening();
    hangUp();
  };
}
