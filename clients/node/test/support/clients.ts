// The application's connection, from each driver. It begins to connect, as a service's would.

import { setTimeout as sleep } from "node:timers/promises";
import type * as Ioredis from "ioredis";
import type * as NodeRedis from "redis";
import type { RedisConnection } from "redis-guard";
import { HOST, SERVICE, type Servers } from "./servers.js";

export const DRIVERS = ["ioredis", "redis", "ioredis5", "redis5"] as const;
export type DriverName = (typeof DRIVERS)[number];
/** The release check runs everything on every driver. */
export const IS_FULL_RUN = process.env.GUARD_SUITE === "all";

export interface Client {
  connection: RedisConnection;
  close(): Promise<void>;
}

export interface Settings {
  /** For the client as a whole, and for its connection to each server. */
  client?: object;
  node?: object;
}

const ignore = () => {};

export async function connect(
  driver: DriverName,
  servers: Servers,
  settings: Settings = {},
): Promise<Client> {
  const library: unknown = await import(driver);
  return driver.startsWith("ioredis")
    ? ioredis(library as typeof Ioredis, servers, settings)
    : nodeRedis(library as typeof NodeRedis, servers, settings);
}

function ioredis(
  { Redis, Cluster }: typeof Ioredis,
  servers: Servers,
  { client, node }: Settings,
): Client {
  const options = { disconnectTimeout: 0, ...node };
  const addresses = servers.primaries.map(({ port }) => ({ host: HOST, port }));
  const sentinels = servers.sentinel && [{ host: HOST, port: servers.sentinel.port }];
  const connection =
    servers.topology === "cluster"
      ? new Cluster(addresses, { redisOptions: options, ...client })
      : new Redis({
          ...(sentinels ? { sentinels, name: SERVICE } : addresses[0]),
          ...options,
          ...client,
        });
  connection.on("error", ignore);
  return { connection, close: () => Promise.resolve(connection.disconnect()) };
}

const models = new Map<unknown, ReturnType<typeof NodeRedis.createClient>>();

/** `createClient` builds a class for each new set of options, which stalls every other test. */
function newClient(library: typeof NodeRedis, options: object) {
  if ("RESP" in options) return library.createClient(options as object);
  if (!models.has(library)) models.set(library, library.createClient());
  return models.get(library)!.duplicate(options);
}

function nodeRedis(
  library: typeof NodeRedis,
  servers: Servers,
  { client, node }: Settings,
): Client {
  const urls = servers.primaries.map(({ port }) => ({ url: `redis://${HOST}:${port}` }));
  const sentinelRootNodes = servers.sentinel && [{ host: HOST, port: servers.sentinel.port }];
  const connection =
    servers.topology === "cluster"
      ? library.createCluster({ rootNodes: urls, defaults: node, ...client })
      : sentinelRootNodes
        ? library.createSentinel({
            name: SERVICE,
            sentinelRootNodes,
            nodeClientOptions: node,
            ...client,
          })
        : newClient(library, { ...urls[0], ...node, ...client });
  let isClosed = false;
  (connection as NodeJS.EventEmitter).on("error", ignore);
  // A cluster or a sentinel gives up if it finds no server, and the application must try again.
  void (async () => {
    while (!isClosed && !(await connection.connect().catch(ignore))) await sleep(50);
  })();
  const close = async () => {
    isClosed = true;
    if (connection.isOpen) await connection.destroy();
  };
  return { connection, close };
}
