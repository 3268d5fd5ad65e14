import { checkFilterSize, checkKnown, checkStaleness, checkTime, ensure } from "./checks.js";
import { KeySpace, spell } from "./commands/keys.js";
import { Build } from "./commands/rebuild.js";
import type { Table } from "./commands/table.js";
import { allOf, type Change } from "./commands/writes.js";
import { RefusedError } from "./errors.js";
import { Flight } from "./loading/flights.js";
import { keepFilter } from "./loading/keeper.js";
import { rowLoader } from "./loading/loader.js";
import { Loads } from "./loading/loads.js";
import { Read } from "./loading/read.js";
import { type Led, Reader, UNDECODABLE } from "./loading/reader.js";
import type { Shared } from "./loading/shared.js";
import { inBatches } from "./loading/writer.js";
import type {
  Abortable,
  BatchLoader,
  CacheOptions,
  FilterSize,
  Id,
  Loader,
  ReadOptions,
  Rebuild,
  Scan,
} from "./options.js";
import type { Counts, Outcome } from "./outcome.js";
import { abortable } from "./waiting.js";

const USUAL = {};

/** The rows of one table, read through Redis. `Guard.cache` makes one. */
export class Cache<T> {
  readonly #reader: Reader<T>;
  readonly #loads: Loads<T>;

  /** @internal */
  constructor(shared: Shared, prefix: string, options: CacheOptions<T>) {
    const { link } = shared;
    const keys = new KeySpace(link.driver.keyPrefix, prefix, options);
    const table = { link, keys, times: options };
    this.#reader = new Reader(shared, prefix, table, options);
    this.#loads = new Loads(this.#reader);
    if (options.filterSource) void keepFilter(table, options.filterSource, shared.life.signal);
  }

  /**
   * The row, or null if there is none. It calls `load` only if this caller wins the right to, and
   * rejects with the loader's error or a RefusedError.
   */
  get<I extends Id>(
    id: I,
    load: Loader<T, I>,
    options: ReadOptions<T, I> = USUAL,
  ): Promise<T | null> {
    if (this.#reader.shared.telemetry) return this.read(id, load, options).then(valueOf);
    return this.#readOne(id, load, options, valueOf);
  }

  /** As `get`, but it says how the read ended, and a refusal is an outcome too. */
  read<I extends Id>(
    id: I,
    load: Loader<T, I>,
    options: ReadOptions<T, I> = USUAL,
  ): Promise<Outcome<T>> {
    const { shared, name } = this.#reader;
    if (!shared.telemetry) return this.#readOne(id, load, options, (outcome) => outcome);
    const read = () => this.#readOne(id, load, options, (outcome) => [outcome]);
    return shared.telemetry.read(name, 1, read).then(([outcome]) => outcome!);
  }

  /** Reads rows in one pipeline and loads the missing ones together. They are in the ids' order. */
  async getMany<I extends Id>(
    ids: Iterable<I>,
    load: BatchLoader<T, I>,
    options?: ReadOptions<T, I>,
  ): Promise<(T | null)[]> {
    return (await this.readMany(ids, load, options)).map(valueOf);
  }

  /** As `getMany`, with an outcome for each id, so that one refusal does not cost the others. */
  async readMany<I extends Id>(
    ids: Iterable<I>,
    load: BatchLoader<T, I>,
    options: ReadOptions<T, I> = USUAL,
  ): Promise<Outcome<T>[]> {
    checkRead(load, options, this.#reader.options);
    const { shared, name } = this.#reader;
    const list = listOf(ids);
    const read = () => abortable(this.#readAll(list, load, options), options.signal);
    return shared.telemetry?.read(name, list.length, read) ?? read();
  }

  /**
   * Call after the database commits a change to the row. If Redis is unavailable this rejects, and
   * the write is kept and retried. With `soft`, the old value is served as stale for up to that long.
   */
  async invalidate(id: Id, options: { soft?: number } = USUAL): Promise<void> {
    checkKnown(options, "soft");
    if (options.soft !== undefined) checkTime("soft", options.soft, 1);
    await this.#write(spell(id), options);
  }

  /** As `invalidate`, in a pipeline. Every id is tried, whichever fails. */
  async invalidateMany(ids: Iterable<Id>): Promise<void> {
    const writes: Promise<void>[] = [];
    for (const batch of inBatches(listOf(ids))) {
      const sent = batch.map((id) => this.invalidate(id));
      await Promise.allSettled(sent);
      writes.push(...sent);
    }
    await allOf(writes);
  }

  /** Call after the database commits a new row: clears "no such row" and tells the filter. */
  created(id: Id): Promise<void> {
    return this.invalidate(id);
  }

  /** Call after the database deletes a row. Its id stays in the filter, so a marker answers. */
  async deleted(id: Id): Promise<void> {
    await this.#write(spell(id), { isDeletion: true });
  }

  /** Removes every value and marker of this cache. It scans all the server's keys. */
  clear(): Promise<void> {
    const { shared, table } = this.#reader;
    return shared.writer.write({ kind: "clear", table });
  }

  /** Builds the filter anew while the old one goes on gating. Every instance may call this at once. */
  async rebuildFilter(scan: Scan, options: FilterSize & Abortable): Promise<Rebuild> {
    const { table } = this.#reader;
    ensure(table.keys.filter !== undefined, "this cache has no filter to rebuild");
    checkKnown(options, "capacity errorRate trust signal");
    checkFilterSize(options);
    return new Build(table, options, options.signal).now(scan);
  }

  /** The Redis key of a row, with the connection's `keyPrefix`. */
  key(id: Id): string {
    return this.#reader.table.keys.key(spell(id));
  }

  /** @internal */
  get table(): Table {
    return this.#reader.table;
  }

  /** What this cache has done so far. */
  get counts(): Counts {
    return { ...this.#reader.counts };
  }

  #write(id: string, change: Change): Promise<void> {
    const { shared, table } = this.#reader;
    return shared.writer.write({ kind: "row", table, id }, change);
  }

  /** A plain hit ends here, with one promise of its own. Anything else goes on as a batch of one. */
  #readOne<I extends Id, R>(
    id: I,
    load: Loader<T, I>,
    options: ReadOptions<T, I>,
    end: (outcome: Outcome<T>) => R,
  ): Promise<R> {
    const reader = this.#reader;
    const { flights, backlog, nesting, local } = reader.shared;
    try {
      checkRead(load, options, reader.options);
      const question = reader.question(spell(id), options);
      const { maxStaleness } = question;
      const kept = local && !nesting.current && reader.kept(question);
      if (kept) {
        reader.count(kept.outcome);
        return Promise.resolve(end(kept.outcome));
      }
      const isUsual = maxStaleness !== 0 && backlog.isEmpty && !nesting.current;
      if (!isUsual || flights.find(question, reader.loadLimit)) {
        return abortable(this.#asBatch(id, load, options).then(end), options.signal);
      }
      const sent = reader.begin(question);
      const flight = new Flight(question.key, question.caller);
      flights.add(question, flight);
      const goOn = () => this.#asBatch(id, load, options, { question, flight, sent }).then(end);
      const read = sent.then((reply) => {
        const stored = reader.takeHit(question, reply);
        const value = stored === undefined ? UNDECODABLE : reader.decode(stored);
        if (value === UNDECODABLE) return goOn();
        const outcome = { status: "HIT", value } as const;
        flight.land({ outcome, stored, isOutdated: maxStaleness !== undefined });
        reader.counts.hit++;
        return end(outcome);
      }, goOn);
      return abortable(read, options.signal);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  async #asBatch<I extends Id>(
    id: I,
    load: Loader<T, I>,
    options: ReadOptions<T, I>,
    begun?: Led,
  ): Promise<Outcome<T>> {
    const loadOne: BatchLoader<T, I> = async (_, context) => [[id, await load(id, context)]];
    return (await this.#readAll([id], loadOne, options, begun))[0]!;
  }

  async #readAll<I extends Id>(
    ids: I[],
    load: BatchLoader<T, I>,
    options: ReadOptions<T, I>,
    begun?: Led,
  ): Promise<Outcome<T>[]> {
    const reader = this.#reader;
    const asked = new Map(ids.map((id) => [spell(id), id]));
    const loader = rowLoader(reader.codec, asked, load, options.describe);
    const read = new Read(reader, this.#loads, loader, options);
    const outcomes = await read.run(begun ? [] : [...asked.keys()], begun);
    return ids.map((id) => {
      const outcome = outcomes.get(spell(id))!;
      reader.count(outcome);
      return outcome;
    });
  }
}

function valueOf<T>(outcome: Outcome<T>): T | null {
  if ("value" in outcome) return outcome.value;
  throw new RefusedError(outcome.status, outcome.retryAfter);
}

function listOf<I>(ids: Iterable<I>): I[] {
  ensure(
    typeof ids === "object" && Symbol.iterator in Object(ids),
    "the ids must be an array, or another iterable",
  );
  return [...ids];
}

function checkRead<T, I>(load: unknown, options: ReadOptions<T, I>, cache: CacheOptions<T>): void {
  ensure(typeof load === "function", "the loader must be a function");
  if (options === USUAL) return;
  checkKnown(options, "signal fresh maxStaleness caller describe");
  checkStaleness(options.maxStaleness, cache);
  ensure(
    options.caller === undefined || typeof options.caller === "string",
    "caller must be a string",
  );
  options.signal?.throwIfAborted();
}
