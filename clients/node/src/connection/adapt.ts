import { ConfigError } from "../errors.js";
import type { Driver, RedisConnection } from "./driver.js";
import { IoredisCluster, IoredisServer } from "./ioredis.js";
import { NodeRedisCluster, NodeRedisSentinel, NodeRedisServer } from "./node-redis.js";

/** Tells the clients apart by their shape, as an application may have several copies of either. */
export function driverFor(connection: RedisConnection): Driver {
  const has = (name: string) => name in Object(connection);
  const client = connection as never;
  if (has("callBuffer")) {
    return has("refreshSlotsCache") ? new IoredisCluster(client) : new IoredisServer(client);
  }
  if (has("nodeByAddress")) return new NodeRedisCluster(client);
  if (has("getMasterNode")) return new NodeRedisSentinel(client);
  if (has("isReady") && has("destroy") && has("unref")) return new NodeRedisServer(client);
  throw new ConfigError(
    "the connection must be an ioredis Redis or Cluster, or a client, cluster or sentinel of " +
      "node-redis 5 or later; a URL, a pool or a promise will not do",
  );
}
