// ioredis knows neither the keys nor the slots of a module's commands: it would skip `keyPrefix`,
// and send them to any node of a cluster. So keys arrive here prefixed, and we pick the node.

import type { EventEmitter } from "node:events";
import type { Socket as Stream } from "node:net";
import { ConfigError } from "../errors.js";
import { ignore } from "../waiting.js";
import { addressOf, listen, mapAddress, notConnected, ONLY } from "./driver.js";
import type { AddressMap, Command, Driver, DriverEvents, NodeName, Socket } from "./driver.js";
import { ioredis } from "./internals.js";
import { followSentinels, type SentinelOptions, sentinelsOf } from "./ioredis-sentinel.js";
import { slotOf } from "./slots.js";

const RESP2 = { protocol: 2, replyMapping: "legacy", maintNotifications: "disabled" };

interface Client extends EventEmitter {
  status: string;
  options: { keyPrefix?: string | Buffer; natMap?: AddressMap | null };
  connect(): Promise<unknown>;
  callBuffer(...command: Command): Promise<unknown>;
}

export interface Redis extends Client {
  options: Client["options"] & SentinelOptions & { host?: string; port?: number; db?: number };
  duplicate(options: object): Redis;
  disconnect(reconnect?: boolean): void;
}

export interface Cluster extends Client {
  slots: (NodeName[] | undefined)[];
  nodes(): Redis[];
  refreshSlotsCache(done: () => void): void;
}

abstract class Ioredis<C extends Client> {
  readonly keyPrefix: string;

  constructor(protected readonly client: C) {
    this.keyPrefix = String(client.options.keyPrefix ?? "");
  }

  isReady(): boolean {
    return this.client.status === "ready";
  }

  isClosed(): boolean {
    return this.client.status === "end" || this.client.status === "disconnecting";
  }

  wake(): void {
    if (this.client.status === "wait") this.client.connect().catch(ignore);
  }
}

export class IoredisServer extends Ioredis<Redis> implements Driver {
  readonly isCluster = false;
  readonly sentinel;

  constructor(client: Redis) {
    super(client);
    this.sentinel = sentinelsOf(client, (options) => socketLike(client, options));
    const { sentinels, role = "master" } = client.options;
    if (sentinels && role !== "master") {
      throw new ConfigError(
        `a guard writes: the Sentinel client's role must be master, not ${role}`,
      );
    }
  }

  watch(events: DriverEvents): () => void {
    const { client } = this;
    const stopFollowing = followSentinels(client, this.sentinel);
    const stopListening = listen(client, {
      close: () => events.lost(),
      ready: () => events.connected(),
    });
    return () => [stopFollowing, stopListening].forEach((stop) => stop());
  }

  nodes(): NodeName[] {
    return [ONLY];
  }

  nodeOf(): NodeName {
    return ONLY;
  }

  send(_node: NodeName, command: Command): Promise<unknown> {
    return this.isReady() ? sendBatched(this.client, command) : notConnected();
  }

  socketTo(_node: NodeName, isResp2?: boolean): Promise<Socket> {
    // The application may have sent SELECT since it connected.
    const db = ioredis.selected(this.client) ?? this.client.options.db;
    return Promise.resolve(socketLike(this.client, { db, ...(isResp2 && RESP2) }));
  }
}

export class IoredisCluster extends Ioredis<Cluster> implements Driver {
  readonly isCluster = true;
  /** The nodes that we have sent to, each with the end of our watch on it. */
  readonly #used = new Map<NodeName, { redis: Redis; unwatch: () => void }>();
  #events?: DriverEvents;

  watch(events: DriverEvents): () => void {
    this.#events = events;
    const stop = listen(this.client, {
      close: () => events.lost(),
      ready: () => events.connected(),
    });
    return () => {
      stop();
      this.#used.forEach(({ unwatch }) => unwatch());
    };
  }

  nodes(): NodeName[] {
    return [...new Set(this.client.slots.map((owners) => owners?.[0]))].flatMap((it) => it ?? []);
  }

  nodeOf(key: string): NodeName {
    return this.client.slots[slotOf(key)]?.[0] ?? "a slot with no primary";
  }

  send(node: NodeName, command: Command): Promise<unknown> {
    const redis = this.#used.get(node)?.redis ?? this.#adopt(node);
    // A node connects at its first command, which it queues until then.
    if (!redis || redis.status === "reconnecting") return notConnected();
    return sendBatched(redis, command);
  }

  refresh(): Promise<void> {
    return new Promise((resolve) => this.client.refreshSlotsCache(() => resolve()));
  }

  nameOf(announced: string): NodeName {
    const { host, port } = mapAddress(this.client.options.natMap, announced);
    return `${host}:${port}`;
  }

  socketTo(node: NodeName, isResp2?: boolean): Promise<Socket> {
    const model = this.#find(node) ?? this.client.nodes()[0];
    if (!model) return notConnected();
    return Promise.resolve(
      socketLike(model, { ...addressOf(node), readOnly: false, ...(isResp2 && RESP2) }),
    );
  }

  #find(node: NodeName): Redis | undefined {
    return this.client.nodes().find(({ options }) => `${options.host}:${options.port}` === node);
  }

  #adopt(node: NodeName): Redis | undefined {
    const redis = this.#find(node);
    if (!redis || redis.status === "end") return undefined;
    const lost = () => {
      unwatch();
      this.#used.delete(node);
      this.#events?.lost(node);
    };
    // One that is dropped while it connects ends without closing.
    const unwatch = listen(redis, { close: lost, end: lost });
    this.#used.set(node, { redis, unwatch });
    return redis;
  }
}

/** ioredis writes each command by itself. Corked, those that find it busy are one pipeline. */
function sendBatched(redis: Redis, command: Command): Promise<unknown> {
  const stream = ioredis.stream(redis);
  if (stream?.writableCorked === 0 && ioredis.awaitsReplies(redis)) {
    stream.cork();
    process.nextTick(uncork, stream);
  }
  return redis.callBuffer(...command);
}

function uncork(stream: Stream): void {
  stream.uncork();
}

function socketLike(model: Redis, options: object): Socket {
  const redis = model.duplicate({
    lazyConnect: true,
    retryStrategy: null,
    sentinelRetryStrategy: null,
    reconnectOnError: null,
    failoverDetector: false,
    enableOfflineQueue: true,
    enableReadyCheck: false,
    enableAutoPipelining: false,
    commandTimeout: undefined,
    socketTimeout: undefined,
    disconnectTimeout: 0,
    keyPrefix: "",
    ...options,
  });
  // `connect` says only that the connection closed.
  let cause: unknown;
  redis.on("error", (error: unknown) => (cause = error));
  return {
    connect: () => redis.connect().catch((error: unknown) => Promise.reject(cause ?? error)),
    isOpen: () => redis.status === "ready",
    send: (command) => sendBatched(redis, command),
    subscribe: (channel, hear) => {
      redis.on("messageBuffer", (_: unknown, message: unknown) => hear(message));
      return redis.callBuffer("subscribe", channel);
    },
    onClose: (task) => void redis.on("close", task),
    holdProcess: (isHeld) => void ioredis.stream(redis)?.[isHeld ? "ref" : "unref"](),
    close: () => {
      if (redis.status !== "end") redis.disconnect();
    },
  };
}
