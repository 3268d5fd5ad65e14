// What each verb does.

import { setTimeout as sleep } from "node:timers/promises";
import * as api from "redis-guard";
import { type Client, connect, type DriverName } from "../support/clients.js";
import { eventually, PATIENCE } from "../support/eventually.js";
import { type Servers, SERVICE } from "../support/servers.js";
import type { Database } from "./database.js";
import type { Load, Step } from "./script.js";

const ERROR_RATE = 1e-9;
const quiet = () => {};

export class UnknownVerb extends Error {}

function camel(name: string): string {
  return name.replace(/_(.)/g, (_, letter: string) => letter.toUpperCase());
}

/** The package refuses a setting that it does not know. */
function camelKeys(settings: Record<string, unknown> = {}): Record<string, unknown> {
  return Object.fromEntries(Object.entries(settings).map(([name, value]) => [camel(name), value]));
}

function flatten(reply: unknown): string {
  return Array.isArray(reply)
    ? reply.map(flatten).join(" ")
    : String((reply as string | null) ?? "nil");
}

function rejected(error: Error): never {
  throw new api.RejectedError(error.message);
}

function shown(outcome: api.Outcome<string>): string {
  return "value" in outcome && outcome.value !== null
    ? `${outcome.status} ${outcome.value}`
    : outcome.status;
}

export class World {
  readonly #caches = new Map<string, { guard: api.Guard; cache: api.Cache<string> }>();
  readonly #clients: [api.Guard, Client?][] = [];
  readonly #locks = new Map<string, api.Lock>();

  constructor(
    private readonly driver: DriverName | "memory",
    private readonly servers: Servers,
    private readonly db: Database,
  ) {}

  async close(): Promise<void> {
    for (const [guard] of this.#clients) guard.close();
    for (const [, client] of this.#clients) await client?.close();
    this.db.resume();
  }

  /** Gives one result, several, or nothing for OK. */
  async run(verb: string, words: string[], step: Step, signal?: AbortSignal): Promise<unknown> {
    const { db, servers } = this;
    const [first = "", second = ""] = words;
    switch (verb) {
      case "open":
        return this.#open(first, second, step);
      case "sleep":
        // A timer counts whole milliseconds, and so can be early.
        return sleep(Number(first) + 1);
      case "put":
        return void db.rows.set(first, second);
      case "remove":
        return void db.rows.delete(first);
      case "hold":
      case "resume":
        return db[verb]();
      case "break":
      case "mend":
        return void (db.broken = first);
      case "count":
        return db.counts[first];
      case "redis":
        return servers.call(words.join(" ")).then(flatten, rejected);
      case "replica":
        return servers.spares[0]!.call(words.join(" ")).then(flatten, rejected);
      case "down_after":
        return servers
          .sentinel!.call(`SENTINEL SET ${SERVICE} down-after-milliseconds ${first}`)
          .then(flatten);
      case "each":
        return (await servers.each(words.join(" ")).catch(rejected)).map(flatten);
      case "info":
      case "sent":
        return servers[verb](first);
      case "time": {
        const [seconds, micros] = (await servers.first.call("TIME")) as string[];
        return Number(seconds) * 1000 + Math.floor(Number(micros) / 1000);
      }
      case "start_moving":
        return servers.startMoving(first);
      case "finish_moving":
        return servers.finishMoving(first);
      case "kill_second":
        return servers.primaries[1]!.kill();
      case "kill":
      case "restart":
      case "failover":
        return servers[verb]();
      default:
        return this.#call(verb, words, step, signal);
    }
  }

  async #call(verb: string, words: string[], step: Step, signal?: AbortSignal): Promise<unknown> {
    const name = step.with ?? "a";
    const { guard, cache } = this.#caches.get(name)!;
    const [first = ""] = words;
    const [, second = 0, third = 0, fourth] = words.map(Number);
    const options = {
      fresh: step.fresh,
      maxStaleness: step.max_staleness,
      caller: step.caller,
      signal,
      describe: describer(step.load),
    };
    const load = (ids: string[]) => this.#load(cache, ids, step.load?.reads);
    const lockName = `${name} ${first}`;
    switch (verb) {
      case "get":
        return shown(await cache.read(first, async (id) => (await load([id])).get(id), options));
      case "get_many":
        return (await cache.readMany(words, load, options)).map(shown);
      case "warm":
        return eventually("the answers are kept", async () => {
          const before = await this.servers.sent("guard.get");
          await cache.readMany(words, load, options);
          return (await this.servers.sent("guard.get")) === before;
        });
      case "invalidate":
      case "created":
      case "deleted":
        return cache[verb](first);
      case "invalidate_softly":
        return cache.invalidate(first, { soft: second });
      case "invalidate_many":
        return cache.invalidateMany(words);
      case "clear":
        return cache.clear();
      case "invalidate_tag":
        return guard.invalidateTag(first, { soft: step.soft, settle: step.settle });
      case "rebuild":
        return cache.rebuildFilter(this.#scan, {
          capacity: Number(first),
          errorRate: ERROR_RATE,
          trust: step.trust,
          signal,
        });
      case "lock": {
        const lock = await guard.lock(first, { length: second, wait: third, signal });
        if (lock) this.#locks.set(lockName, lock);
        return lock ? "HELD" : "TAKEN";
      }
      case "held":
        return this.#locks.get(lockName)!.isHeld;
      case "fence":
        return this.#locks.get(lockName)!.fence;
      case "verify":
        return this.#locks.get(lockName)!.verify();
      case "await_loss": {
        const loss = this.#locks.get(lockName)!.signal;
        return eventually("the lock's signal aborts", () => loss.aborted);
      }
      case "unlock": {
        const lock = this.#locks.get(lockName);
        this.#locks.delete(lockName);
        return lock ? lock.release() : "NONE";
      }
      case "throttle": {
        const verdict = await guard.throttle(first, { limit: second, window: third, cost: fourth });
        return `${verdict.allowed} ${verdict.remaining} ${verdict.retryAfter}`;
      }
      case "stat": {
        const { isInOutage, pendingWrites, droppedWrites, localEntries } = guard;
        const { counts } = cache;
        const others = {
          inOutage: Number(isInOutage),
          pendingWrites,
          droppedWrites,
          loadMs: Math.ceil(counts.loadTime),
        };
        return { localEntries, ...counts, ...others }[camel(first)];
      }
      default:
        throw new UnknownVerb(verb);
    }
  }

  readonly #scan = async () => (await this.db.query("scan")).keys();

  async #load(
    cache: api.Cache<string>,
    ids: string[],
    [next, ...rest]: string[] = [],
  ): Promise<Map<string, string>> {
    if (next !== undefined) {
      await cache.get(next, async (id) => (await this.#load(cache, [id], rest)).get(id));
    }
    return this.db.query("load", ids);
  }

  async #open(name: string, other: string, step: Step): Promise<void> {
    const guard = other ? this.#caches.get(other)!.guard : await this.#connect(step);
    const {
      prefix = "order:",
      stale,
      ownErrors,
      decodable,
      probe,
      filterSource,
      ...rest
    } = camelKeys(step.cache);
    const decode = (stored: Buffer) => {
      if (decodable && String(stored) === "bad") throw new Error("undecodable");
      return String(stored);
    };
    const cache = guard.cache<string>(prefix as string, {
      codec: { ...api.text, decode },
      maxWait: PATIENCE,
      stale: stale === "forever" ? Infinity : (stale as number),
      ownErrors: ownErrors ? (error) => (error as Error).message === "no such order" : undefined,
      probe: probe ? async (ids) => (await this.db.query("probe", ids)).keys() : undefined,
      filterSource: filterSource
        ? { ...(filterSource as api.FilterSource), errorRate: ERROR_RATE, scan: this.#scan }
        : undefined,
      ...rest,
    });
    this.#caches.set(name, { guard, cache });
  }

  /** A Guard starts whether or not Redis is there. One that must not is checked. */
  async #connect(step: Step): Promise<api.Guard> {
    const { startInOutage, ...options } = camelKeys(step.client);
    const client = this.driver === "memory" ? undefined : await connect(this.driver, this.servers);
    const logger = { info: quiet, warn: quiet, error: quiet };
    const settings = { timeout: PATIENCE, logger, ...options };
    const guard = client
      ? new api.Guard(client.connection, settings)
      : api.Guard.inMemory(settings);
    this.#clients.push([guard, client]);
    if (!startInOutage) await guard.check();
    return guard;
  }
}

function describer({ tags, ttl, store }: Load = {}) {
  if ((tags ?? ttl ?? store) === undefined) return undefined;
  return (_row: unknown, id: string) => ({
    tags: tags?.map((tag) => tag.replace("$id", id)),
    ttl,
    store,
  });
}
