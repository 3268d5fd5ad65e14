// What this package needs of ioredis or node-redis. Neither is imported: the application has one.

import type { EventEmitter } from "node:events";

/** An ioredis `Redis` or `Cluster`, or a node-redis client, cluster or sentinel. */
export interface RedisConnection {
  duplicate(): unknown;
  sendCommand(...args: never[]): unknown;
}

export type Command = [name: string, ...args: (string | Buffer)[]];

/** `host:port` of a cluster's primary. */
export type NodeName = string;
/** The only primary, outside a cluster. */
export const ONLY: NodeName = "";

export interface DriverEvents {
  /** The connection to a primary broke, or to all of them if none is named. */
  lost(node?: NodeName): void;
  connected(): void;
}

/** Strings in replies are Buffers, whatever the application has set. With `isText`, either will do. */
export interface Driver {
  readonly keyPrefix: string;
  readonly isCluster: boolean;
  readonly sentinel?: Sentinels | undefined;
  isReady(): boolean;
  /** The application has ended its client, or has yet to open it. */
  isClosed(): boolean;
  /** Connects a client that waits for its first command. */
  wake?(): void;
  /** Returns a function that ends the watch. */
  watch(events: DriverEvents): () => void;
  nodes(): NodeName[];
  nodeOf(key: string): NodeName;
  /** Straight to that node. It follows no redirection, and stays out of the offline queue. */
  send(node: NodeName, command: Command, isText?: boolean): Promise<unknown>;
  /** Reads the cluster's slots again. */
  refresh?(): Promise<void>;
  /** The name for an address that the cluster announces. */
  nameOf?(announced: string): NodeName;
  /** Makes a connection of our own, with the application's settings, but RESP2 if it is to be. */
  socketTo(node: NodeName, isResp2?: boolean): Promise<Socket>;
}

export interface Login {
  username?: string;
  password?: string;
}

export interface Sentinels {
  /** To one of them. `login` is for a client that does not show its own. */
  socket(login: Login): Promise<Socket>;
  /** Whether this entry of SENTINEL MASTERS is the client's service. */
  isOurs(service: Record<string, string>): boolean;
}

/** It never reconnects, has no time-out once connected, and adds no prefix. */
export interface Socket {
  connect(): Promise<unknown>;
  isOpen(): boolean;
  send(command: Command, isText?: boolean): Promise<unknown>;
  subscribe(channel: string, hear: (message: unknown) => void): Promise<unknown>;
  onClose(task: () => void): void;
  holdProcess(isHeld: boolean): void;
  close(): void;
}

export function notConnected(): Promise<never> {
  return Promise.reject(new Error("the client is not connected"));
}

export function addressOf(node: NodeName): { host: string; port: number } {
  const colon = node.lastIndexOf(":");
  return { host: node.slice(0, colon), port: Number(node.slice(colon + 1)) };
}

type Address = { host: string; port: number };
/** ioredis's `natMap`, and node-redis's `nodeAddressMap`. */
export type AddressMap = Record<string, Address> | ((node: string) => Address | null | undefined);

export function mapAddress(map: AddressMap | null | undefined, node: NodeName): Address {
  return (typeof map === "function" ? map(node) : map?.[node]) ?? addressOf(node);
}

/** Never listens for `error`: that would change what the application's client does with one. */
export function listen(
  emitter: EventEmitter,
  listeners: Record<string, (argument: never) => void>,
): () => void {
  const all = Object.entries(listeners) as [string, () => void][];
  for (const [event, listener] of all) emitter.on(event, listener);
  return () => all.forEach(([event, listener]) => emitter.off(event, listener));
}
