// Every member of the drivers that this package uses and they do not document, each because there
// is no public way. `peerDependencies` has the versions, and internals.test.ts checks them.

import type { Socket as Stream } from "node:net";
import type { AddressMap } from "./driver.js";

interface Ioredis {
  condition?: { select: number } | null;
  stream?: Stream;
  commandQueue: { length: number };
}

export const ioredis = {
  /** The database, after any SELECT. */
  selected: (redis: object) => (redis as Ioredis).condition?.select,
  stream: (redis: object) => (redis as Ioredis).stream,
  awaitsReplies: (redis: object) => (redis as Ioredis).commandQueue.length > 0,
};

interface NodeRedis {
  _keyPrefix?: string | Buffer;
  _execute<T>(isReadonly: boolean, task: (primary: never) => Promise<T>): Promise<T>;
  _options: { nodeAddressMap?: AddressMap };
  _slots: { rediscover(startWith: object): Promise<void> };
}

export const nodeRedis = {
  keyPrefix: (client: object) => String((client as NodeRedis)._keyPrefix ?? ""),
  /** Gives the task a sentinel's client for its primary, and again if that turns out to be none. */
  onPrimary: <T>(sentinel: object, task: (primary: never) => Promise<T>) =>
    (sentinel as NodeRedis)._execute(false, task),
  addressMap: (cluster: object) => (cluster as NodeRedis)._options.nodeAddressMap,
  rediscover: (cluster: object, node: object) => (cluster as NodeRedis)._slots.rediscover(node),
};
