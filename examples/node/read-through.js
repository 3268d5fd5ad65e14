// Read-through caching with node-redis and the guard module.

/** The read was turned away. The row may well exist: answer 503, never 404. */
export class RefusedError extends Error {
  /**
   * @param {string} status
   * @param {number} retryAfterMs
   */
  constructor(status, retryAfterMs) {
    super(`${status}: retry after ${retryAfterMs} ms`);
    this.status = status;
    this.retryAfterMs = retryAfterMs;
  }
}

/**
 * Returns the row, or null if there is none.
 *
 * @param {Pick<import("redis").RedisClientType, "sendCommand">} redis
 * @param {string} key
 * @param {() => Promise<string | null | undefined>} load
 * @param {[filter: string, id: string]} [gate]
 * @returns {Promise<string | null>}
 */
export async function readThrough(redis, key, load, gate) {
  const get = ["GUARD.GET", key, ...(gate ? ["FILTER", ...gate] : [])];
  /** @type {[status: string, value: string | null, token: string | null, ms: number]} */
  let reply = await redis.sendCommand(get);
  // WAIT would block the one connection that the loader needs for its fill, so poll instead.
  for (let tries = 0; reply[0] === "BUSY" && tries < 60; tries++) {
    await new Promise((resolve) => setTimeout(resolve, 50));
    reply = await redis.sendCommand(get);
  }
  const [status, value, token, ms] = reply;

  if (token === null) {
    if (value !== null || ["NULL", "ABSENT", "INVALID"].includes(status)) return value;
    throw new RefusedError(status, ms);
  }

  let row;
  try {
    row = (await load()) ?? null;
  } catch (error) {
    await redis.sendCommand(["GUARD.UNLOCK", key, token, "BACKOFF", "1s"]);
    if (value === null) throw error;
    console.warn(`refreshing ${key} failed; serving the cached value: ${error}`);
    return value;
  }

  const fill = row === null ? ["GUARD.SETNULL", key] : ["GUARD.SETJITTER", key, row];
  await redis.sendCommand([...fill, "TOKEN", token]);
  return row;
}
