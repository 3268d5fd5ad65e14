// node-redis's `sendCommand` adds no `keyPrefix`, so keys arrive here prefixed.

import type { EventEmitter } from "node:events";
import { briefly, ignore } from "../waiting.js";
import { listen, mapAddress, notConnected, ONLY } from "./driver.js";
import type { Command, Driver, DriverEvents, NodeName, Sentinels, Socket } from "./driver.js";
import { codeOf } from "./failures.js";
import { nodeRedis } from "./internals.js";
import { slotOf } from "./slots.js";

const BULK_STRING = "$".charCodeAt(0);
const BLOCKED_AFTER = 100;
const RESP2 = { RESP: 2, maintNotifications: "disabled" };
/** These replace the application's own. */
const OPTIONS = {
  typeMapping: { [BULK_STRING]: Buffer },
  timeout: undefined,
  abortSignal: undefined,
  asap: false,
};

/** Merging options costs the client half as much again as a GET, so text does without. */
function optionsFor(isText?: boolean): object | undefined {
  return isText ? undefined : OPTIONS;
}

interface Base extends EventEmitter {
  isOpen: boolean;
  isReady?: boolean;
}

export interface Client extends Base {
  options?: { socket?: object; database?: number };
  connect(): Promise<unknown>;
  sendCommand(command: Command, options?: object): Promise<unknown>;
  subscribe(channel: string, hear: (message: unknown) => void, isBuffer: true): Promise<unknown>;
  withCommandOptions(options: object): Client;
  duplicate(options: object): Client;
  ref(): void;
  unref(): void;
  destroy(): void;
}

type SentinelNodes = Record<
  "getSentinelNode" | "getMasterNode",
  () => { host: string; port: number } | undefined
>;

interface Node {
  address: NodeName;
  client?: Client;
  connectPromise?: Promise<unknown>;
}

export interface Cluster extends Base {
  slots: ({ master: Node } | undefined)[];
  masters: Node[];
  nodeByAddress: Map<NodeName, Node>;
  nodeClient(node: Node): Promise<Client>;
}

abstract class NodeRedis<C extends Base> {
  readonly keyPrefix: string;
  readonly isCluster: boolean = false;

  constructor(protected readonly client: C) {
    this.keyPrefix = nodeRedis.keyPrefix(client);
  }

  isReady(): boolean {
    return this.client.isOpen && this.client.isReady !== false;
  }

  isClosed(): boolean {
    return !this.client.isOpen;
  }

  nodes(): NodeName[] {
    return [ONLY];
  }
}

export class NodeRedisServer extends NodeRedis<Client> implements Driver {
  #selected?: number;
  readonly #send = senderOf(this.client);

  watch(events: DriverEvents): () => void {
    const lost = () => events.lost();
    return listen(this.client, { reconnecting: lost, end: lost, ready: () => events.connected() });
  }

  nodeOf(): NodeName {
    return ONLY;
  }

  send(_node: NodeName, command: Command, isText?: boolean): Promise<unknown> {
    return this.isReady() ? this.#send(command, isText) : notConnected();
  }

  async socketTo(_node: NodeName, isResp2?: boolean): Promise<Socket> {
    // The application may have sent SELECT since it connected, and only the server will say.
    const asked = this.send(ONLY, ["CLIENT", "INFO"]).catch(ignore);
    // Once that is known, a connection that the application has blocked is not waited for.
    const info = await (this.#selected === undefined ? asked : briefly(asked, BLOCKED_AFTER));
    const selected = / db=(\d+)/.exec(String(info))?.[1];
    this.#selected = Number(selected ?? this.#selected ?? this.client.options?.database ?? 0);
    return socketLike(this.client, { database: this.#selected, ...(isResp2 && RESP2) });
  }
}

export class NodeRedisSentinel extends NodeRedis<Base & Partial<SentinelNodes>> implements Driver {
  readonly sentinel: Sentinels = {
    socket: (login) =>
      nodeRedis.onPrimary(this.client, (primary: Client) => {
        const address = this.client.getSentinelNode?.();
        if (!address) return notConnected();
        const fresh = { database: 0, username: undefined, password: undefined };
        const options = { ...fresh, credentialsProvider: undefined, ...login };
        return Promise.resolve(socketLike(primary, options, address));
      }),
    isOurs: ({ ip, port }) => {
      const primary = this.client.getMasterNode?.();
      return primary !== undefined && primary.host === ip && String(primary.port) === port;
    },
  };

  watch(events: DriverEvents): () => void {
    let hasHadPrimary = this.isReady();
    return listen(this.client, {
      "client-error": ({ type }: { type: string }) => type === "MASTER" && events.lost(),
      "topology-change": ({ type }: { type: string }) => {
        if (type !== "MASTER_CHANGE") return;
        if (hasHadPrimary) events.lost();
        hasHadPrimary = true;
      },
      end: () => events.lost(),
      ready: () => events.connected(),
    });
  }

  nodeOf(): NodeName {
    return ONLY;
  }

  /** Sent even when the client is not ready: a command is what makes it look for a primary. */
  send(_node: NodeName, command: Command, isText?: boolean): Promise<unknown> {
    // The sentinel would repeat a command whose connection dropped, and version 5 says nothing of it.
    let cutOff: Error | undefined;
    return nodeRedis.onPrimary(this.client, (primary: Client) => {
      if (cutOff) return Promise.reject(cutOff);
      return primary.sendCommand(command, optionsFor(isText)).catch((error: Error) => {
        if (codeOf(error) === "") cutOff = error;
        throw error;
      });
    });
  }

  socketTo(_node: NodeName, isResp2?: boolean): Promise<Socket> {
    return nodeRedis.onPrimary(this.client, (primary: Client) =>
      Promise.resolve(socketLike(primary, isResp2 ? RESP2 : {})),
    );
  }
}

export class NodeRedisCluster extends NodeRedis<Cluster> implements Driver {
  override readonly isCluster = true;

  override isReady(): boolean {
    return super.isReady() && this.client.masters.length > 0;
  }

  watch(events: DriverEvents): () => void {
    const lost = ({ host, port }: { host: string; port: number }) => {
      const node = this.nodes().find((name) => {
        const address = this.#addressOf(name);
        return address.host === host && address.port === port;
      });
      if (node !== undefined) events.lost(node);
    };
    return listen(this.client, {
      "node-reconnecting": lost,
      "node-ready": () => events.connected(),
      connect: () => events.connected(),
      disconnect: () => events.lost(),
    });
  }

  override nodes(): NodeName[] {
    return this.client.masters.map((node) => node.address);
  }

  nodeOf(key: string): NodeName {
    return this.client.slots[slotOf(key)]?.master.address ?? "a slot with no primary";
  }

  send(name: NodeName, command: Command, isText?: boolean): Promise<unknown> {
    const node = this.client.nodeByAddress.get(name);
    if (node?.client?.isReady) return node.client.sendCommand(command, optionsFor(isText));
    if (!node || (node.client && !node.connectPromise)) return notConnected();
    return this.client.nodeClient(node).then((client) => client.sendCommand(command, OPTIONS));
  }

  /** Left alone, the client never looks past a primary that has gone silent. */
  async refresh(): Promise<void> {
    const live = this.client.masters.flatMap(({ client }) => (client?.isReady ? [client] : []));
    const answering = live.map((it) => it.sendCommand(["PING"], OPTIONS).then(() => it));
    await nodeRedis.rediscover(this.client, await Promise.any(answering));
  }

  async socketTo(name: NodeName, isResp2?: boolean): Promise<Socket> {
    const { masters } = this.client;
    const node = masters.find((it) => it.client) ?? masters[0];
    if (!node) return notConnected();
    const model = node.client ?? (await this.client.nodeClient(node));
    return socketLike(model, isResp2 ? RESP2 : {}, this.#addressOf(name));
  }

  #addressOf(name: NodeName): { host: string; port: number } {
    return mapAddress(nodeRedis.addressMap(this.client), name);
  }
}

function senderOf(client: Client): Socket["send"] {
  // Merged once, these spare each hit version 6's own timer. Version 5 ignores them.
  const forText = client.withCommandOptions({ ...OPTIONS, typeMapping: undefined });
  return (command, isText) =>
    isText ? forText.sendCommand(command) : client.sendCommand(command, OPTIONS);
}

function socketLike(model: Client, options: object = {}, address?: object): Socket {
  const client = model.duplicate({
    // The model's options have what its URL said.
    url: undefined,
    socket: { ...model.options?.socket, ...address, reconnectStrategy: false, socketTimeout: 0 },
    clientSideCache: undefined,
    emitInvalidate: false,
    pingInterval: undefined,
    commandsQueueMaxLength: undefined,
    ...options,
  });
  client.on("error", ignore);
  return {
    connect: () => client.connect(),
    isOpen: () => client.isReady === true,
    send: senderOf(client),
    subscribe: (channel, hear) => client.subscribe(channel, hear, true),
    onClose: (task) => void client.on("error", () => client.isReady || task()).on("end", task),
    holdProcess: (isHeld) => (isHeld ? client.ref() : client.unref()),
    close: () => {
      try {
        client.destroy();
      } catch {
        // Version 5 throws if the server has closed it already.
      }
    },
  };
}
