// Read-through caching with node-redis and the guard module.

const LONGEST_WAIT_MS = 30_000;
const DEFAULT_LEASE_MS = 3000;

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
 * Returns the row, or null if there is none. A row that is not text is stored, and returned, as JSON.
 *
 * @param {{ sendCommand: Function }} redis a client, a cluster or a sentinel
 * @param {string} key the whole key: node-redis adds no `keyPrefix` to these commands
 * @param {() => Promise<unknown>} load
 * @param {[filter: string, id: string | number | bigint]} [gate]
 * @returns {Promise<string | null>}
 */
export async function readThrough(redis, key, load, gate) {
  const isCluster = "masters" in redis;
  /** @param {(string | Buffer)[]} command */
  const send = (...command) => {
    if (isCluster) return redis.sendCommand(command[1], false, command);
    return "getMasterNode" in redis
      ? redis.sendCommand(false, command)
      : redis.sendCommand(command);
  };

  /** @returns {Promise<[status: string, value: string | null, token: string | null, ms: number]>} */
  const get = async () => {
    if (!gate) return send("GUARD.GET", key);
    const [filter, id] = [gate[0], String(gate[1])];
    if (!isCluster) return send("GUARD.GET", key, "FILTER", filter, id);
    // The filter may be on another node, so a miss carries its answer.
    const cached = await send("GUARD.GET", key, "GATE", "UNCHECKED");
    if (cached[0] !== "UNCHECKED") return cached;
    const answer = await send("GUARD.BFCHECK", filter, id, "GATE").catch(() => "OPEN");
    return send("GUARD.GET", key, "GATE", answer);
  };

  let reply = await get();
  // WAIT would block the one connection that the loader needs for its fill, so poll instead.
  const deadline = performance.now() + LONGEST_WAIT_MS;
  while (reply[0] === "BUSY" && performance.now() < deadline) {
    await new Promise((resolve) => setTimeout(resolve, 50));
    reply = await get();
  }
  const [status, value, token, ms] = reply;

  if (token === null) {
    if (value !== null || ["NULL", "ABSENT", "INVALID"].includes(status)) return value;
    throw new RefusedError(status, ms);
  }

  // A slow load keeps its lease, or the next caller would load too.
  const leaseMs = status === "MISS" ? ms : DEFAULT_LEASE_MS;
  const renew = () => send("GUARD.RENEW", key, token, `${leaseMs}ms`).catch(() => {});
  const renewals = setInterval(renew, leaseMs / 3).unref();
  let row;
  try {
    row = asText(await load());
  } catch (error) {
    await send("GUARD.UNLOCK", key, token, "BACKOFF", "1s").catch(() => {});
    if (value === null) throw error;
    console.warn(`refreshing ${key} failed; serving the cached value: ${error}`);
    return value;
  } finally {
    clearInterval(renewals);
  }

  const fill = row === null ? ["GUARD.SETNULL", key] : ["GUARD.SETJITTER", key, row];
  try {
    await send(...fill, "TOKEN", token);
  } catch (error) {
    console.warn(`${key} was not cached: ${error}`);
    await send("GUARD.UNLOCK", key, token).catch(() => {});
  }
  return row;
}

/** @param {unknown} row */
function asText(row) {
  if (row === null || row === undefined) return null;
  const isText = typeof row === "string" || Buffer.isBuffer(row);
  return isText ? /** @type {string} */ (row) : JSON.stringify(row);
}
