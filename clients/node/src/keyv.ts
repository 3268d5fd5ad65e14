// A store for Keyv 5, and so for cache-manager and NestJS. Keyv is not imported: the application has it.

import { Cache } from "./cache.js";
import { checkCache, checkKnown, checkName, checkTime, ensure, LONGEST } from "./checks.js";
import { json, roundTrip } from "./codec.js";
import { answerOf } from "./commands/answer.js";
import { clear } from "./commands/clear.js";
import { spell } from "./commands/keys.js";
import { duration, type Table } from "./commands/table.js";
import { remove } from "./commands/writes.js";
import { messageOf } from "./connection/failures.js";
import { RejectedError, UnstorableError } from "./errors.js";
import { Guard } from "./guard.js";
import type { Write } from "./loading/backlog.js";
import type { Shared } from "./loading/shared.js";
import type { CacheOptions } from "./options.js";

/** All but `prefix` are for `wrap`. */
export interface StoreOptions extends Pick<
  CacheOptions<never>,
  "early" | "lease" | "maxWait" | "loadTimeout" | "backoff" | "ownErrors"
> {
  /** Goes before Keyv's namespace, as in `cache:keyv:7`. "cache:". */
  prefix?: string;
}

/** What Keyv stores. */
interface Envelope<T> {
  value?: T;
  expires?: number;
}

const CODEC = json<Envelope<unknown>>();

function serialize<T>(envelope: Envelope<T>): string {
  try {
    return roundTrip(CODEC, envelope).stored.toString();
  } catch (cause) {
    throw new UnstorableError(`the entry cannot be stored: ${messageOf(cause)}`, { cause });
  }
}

function deserialize<T>(stored: string): Envelope<T> {
  return CODEC.decode(Buffer.from(stored)) as Envelope<T>;
}

/**
 * For `new Keyv(keyvOptions(guard))`. Keyv's own defaults would turn a Date into a string and a Map
 * into `{}`, and hide a write that failed.
 */
export function keyvOptions(guard: Guard, options: StoreOptions = {}) {
  let unused: GuardStore | undefined = new GuardStore(guard, options);
  return {
    /** One for each Keyv, which sets its namespace. */
    get store() {
      const store = unused ?? new GuardStore(guard, options);
      unused = undefined;
      return store;
    },
    serialize,
    deserialize,
    useKeyPrefix: false,
    throwOnErrors: true,
  };
}

/** The members of a Keyv that `wrap` looks at. */
interface Keyv {
  store: unknown;
  serialize?: unknown;
  compression?: unknown;
  useKeyPrefix?: boolean;
}

/**
 * cache-manager's `wrap`, guarded: one caller in all processes runs `load`, and a `set` or a `del`
 * meanwhile keeps its result out. A `ttl` of 0 is for ever.
 */
export async function wrap<T>(
  cache: Keyv | { stores: Keyv[] },
  key: string,
  load: () => T | PromiseLike<T>,
  ttl: number | ((value: T) => number),
): Promise<T> {
  const keyv = ("stores" in cache ? cache.stores : [cache]).find(
    (it) => it.store instanceof GuardStore && it.serialize === serialize,
  );
  ensure(
    keyv !== undefined && !keyv.compression && !keyv.useKeyPrefix,
    "wrap needs a Keyv that was made from keyvOptions, without compression or useKeyPrefix",
  );
  if (typeof ttl !== "function") checkTime("ttl", ttl, 0);
  let life = 0;
  const loadEnvelope = async () => {
    const value = await load();
    life = typeof ttl === "function" ? ttl(value) : ttl;
    checkTime("ttl", life, 0);
    return { value, expires: life ? Date.now() + life : undefined };
  };
  const envelope = await (keyv.store as GuardStore).cache.get(key, loadEnvelope, {
    // To cache-manager, undefined is a miss.
    describe: (row) => ({ ttl: Math.ceil(life) || LONGEST, store: row?.value !== undefined }),
  });
  return envelope?.value as T;
}

/**
 * It may hold the only copy of a session or a counter. So a write that fails is reported and is
 * never retried: as a removal, or late, it could undo a later write.
 */
class GuardStore {
  readonly opts = {};
  readonly #shared: Shared;
  readonly #prefix: string;
  readonly #options: CacheOptions<Envelope<unknown>>;
  #namespace: string | undefined;
  /** @internal */
  cache: Cache<Envelope<unknown>>;

  constructor(guard: Guard, options: StoreOptions) {
    ensure(guard instanceof Guard, "keyvOptions needs a Guard");
    checkKnown(options, "prefix early lease maxWait loadTimeout backoff ownErrors");
    const { prefix = "cache:", ...rest } = options;
    checkName("prefix", prefix);
    this.#shared = guard.shared;
    this.#prefix = prefix;
    this.#options = { ...rest, codec: CODEC, ttl: LONGEST, jitter: 0, stale: 0 };
    checkCache(prefix, this.#options);
    this.cache = this.#open();
  }

  /** Keyv sets it. */
  get namespace(): string | undefined {
    return this.#namespace;
  }

  set namespace(namespace: string | undefined) {
    this.#namespace = namespace;
    this.cache = this.#open();
  }

  async get<T = string>(key: string): Promise<T | undefined> {
    const { table } = this.cache;
    const name = this.cache.key(key);
    const reply = await table.link.call(["GUARD.GET_RO", name, "FRESH", "BRIEF"]);
    return answerOf(table, name, reply).stored?.toString() as T | undefined;
  }

  /** Without this, Keyv would take a failed read for a missing key. */
  getMany<T = string>(keys: string[]): Promise<(T | undefined)[]> {
    return Promise.all(keys.map((key) => this.get<T>(key)));
  }

  async set(key: string, value: unknown, ttl?: number): Promise<boolean> {
    ensure(typeof value === "string" && value.isWellFormed(), "Keyv must serialize to text");
    // Keyv takes a time that is negative as one that has passed.
    const life = ttl ? Math.max(1, Math.min(ttl, LONGEST)) : LONGEST;
    const times = [duration(life), "0", "STALE", ttl ? "0" : "FOREVER"];
    const reply = await this.#change(key, ({ link }, name) =>
      link.call(["GUARD.SETJITTER", name, value, ...times]),
    );
    if (reply === null) throw new RejectedError("the key is a lock, and cannot be set");
    return true;
  }

  async delete(key: string): Promise<boolean> {
    return Number(await this.#change(key, ({ link }, name) => remove(link, name))) === 1;
  }

  async clear(): Promise<void> {
    const { table } = this.cache;
    const { writer } = this.#shared;
    await this.#write({ kind: "clear", table }, () => clear(table, writer.prefixes));
  }

  /** Every error is a rejection, so there are no events. */
  on(): this {
    return this;
  }

  #open(): Cache<Envelope<unknown>> {
    // Escaped, so that clearing the namespace `a` spares `a:b`.
    const prefix = `${this.#prefix}${encodeURIComponent(this.#namespace ?? "")}:`;
    const cache = new Cache(this.#shared, prefix, this.#options);
    this.#shared.writer.stores.add(cache.table.keys.prefix);
    return cache;
  }

  #change(key: string, send: (table: Table, name: string) => Promise<unknown>): Promise<unknown> {
    const { table } = this.cache;
    return this.#write({ kind: "row", table, id: spell(key) }, () =>
      send(table, this.cache.key(key)),
    );
  }

  #write(write: Write, send: () => Promise<unknown>): Promise<unknown> {
    const forget = () => this.#shared.writer.forgetReads(write);
    forget();
    return send().finally(forget);
  }
}

export type { GuardStore };
