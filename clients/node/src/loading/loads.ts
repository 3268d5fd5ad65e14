// Calls a read's loader: under leases, in the background, or under the outage cap.

import { show } from "../checks.js";
import { spell } from "../commands/keys.js";
import { type Lease, randomToken } from "../commands/lease.js";
import { duration } from "../commands/table.js";
import { fill } from "../commands/writes.js";
import { codeOf, isUnavailable, messageOf } from "../connection/failures.js";
import { UnstorableError } from "../errors.js";
import type { Outcome } from "../outcome.js";
import { abortable } from "../waiting.js";
import { isDatabaseFailure } from "./database-failures.js";
import type { Landing } from "./flights.js";
import type { DecodedRow, RowLoader } from "./loader.js";
import { type Holdings, holdsOutageTurn } from "./nesting.js";
import { RecentLoads } from "./probe.js";
import type { Reader } from "./reader.js";

export interface Result<T> extends Landing {
  outcome?: Outcome<T>;
}

export interface Leased {
  id: string;
  lease: Lease;
}

/** Who a load is for. */
export interface Caller<T> {
  loader: RowLoader<T>;
  signal?: AbortSignal;
  /** What a read inside the loader must not wait for. */
  holdings?: Holdings;
}

/** Each kind of load gives a result for each id, in order. It throws only for an abort. */
export class Loads<T> {
  readonly #recent = new RecentLoads();

  constructor(private readonly reader: Reader<T>) {}

  async underLeases(caller: Caller<T>, leased: Leased[]): Promise<Result<T>[]> {
    const ids = leased.map(({ id }) => id);
    let rows;
    try {
      rows = await abortable(this.#run(caller, ids, false), caller.signal);
    } catch (error) {
      caller.signal?.throwIfAborted();
      const failure = await this.#giveBack(leased, error);
      return leased.map(() => failure);
    }
    return Promise.all(rows.map((row, at) => this.store(leased[at]!.lease, row)));
  }

  async store(lease: Lease, row: DecodedRow<T>): Promise<Result<T>> {
    const { table } = this.reader;
    try {
      const wasHeld = await fill(table, lease, row);
      // Tracking tells of this fill too. Heard late, that would void the next read's answer.
      await table.link.tracking?.catchUp(table.link.driver.nodeOf(lease.key));
      return resultOf(row, !wasHeld);
    } catch (error) {
      // A server that is down or full costs the caching, not the row.
      if (!isUnavailable(error) && codeOf(error) !== "OOM") return { error };
      if (!table.link.health.isInOutage)
        table.link.logger.warn(`a loaded row was not cached: ${messageOf(error)}`);
      return resultOf(row);
    } finally {
      lease.drop();
    }
  }

  /** The ids that the probe says have no row. None if it was not asked. */
  async probe({ loader, signal, holdings }: Caller<T>, ids: string[]): Promise<Set<string>> {
    const { options, counts, table, shared } = this.reader;
    const { probe } = options;
    if (!probe || loader.isDescribing || !this.#recent.mostFoundNothing) return new Set();
    counts.probes++;
    try {
      const held = { keys: new Set<string>(), hasOutageTurn: false, outer: holdings };
      const asked = shared.nesting.within(held, () => probe([...ids]));
      const found = new Set([...(await abortable(asked, signal))].map(spell));
      const missing = ids.filter((id) => !found.has(id));
      // The others are recorded by their load.
      missing.forEach(() => this.#recent.record(false));
      return new Set(missing);
    } catch (error) {
      signal?.throwIfAborted();
      table.link.logger.warn(`the probe of ${show(table.keys.prefix)} failed: ${messageOf(error)}`);
      return new Set();
    }
  }

  /** Its failure is logged, since the caller has the old values. */
  async refresh(caller: Caller<T>, leased: Leased[]): Promise<Result<T>[]> {
    const results = await this.underLeases(caller, leased);
    const failure = results.find(({ outcome }) => !outcome);
    if (failure)
      this.reader.table.link.logger.warn(`a refresh failed: ${messageOf(failure.error)}`);
    return results;
  }

  /** With the pool full, the leases go back for a later reader to take. */
  refreshInBackground(loader: RowLoader<T>, leased: Leased[]): void {
    const turns = this.reader.shared.refreshTurns;
    if (!turns.tryAcquire()) return leased.forEach(({ lease }) => lease.drop());
    turns.releaseAfter(this.refresh({ loader }, leased), this.reader.loadLimit);
  }

  /** With no lease to be had, only this client's cap protects the database. Undefined if no turn came. */
  async unguarded(
    caller: Caller<T>,
    ids: string[],
    needsTurn: boolean,
    patience: number,
    keep: (row: DecodedRow<T>, at: number) => void,
  ): Promise<Result<T>[] | undefined> {
    const turns = this.reader.shared.outageTurns;
    const takesTurn = needsTurn && !holdsOutageTurn(caller.holdings);
    if (takesTurn && !(await turns.acquire(patience, caller.signal))) return undefined;
    // An aborted load that runs on is still the database's to bear, and so keeps its turn.
    const load = this.#run(caller, ids, true);
    if (takesTurn) turns.releaseAfter(load, this.reader.loadLimit);
    try {
      const rows = await abortable(load, caller.signal);
      rows.forEach(keep);
      return rows.map((row) => resultOf(row));
    } catch (error) {
      caller.signal?.throwIfAborted();
      return ids.map(() => ({ error }));
    }
  }

  async #run(caller: Caller<T>, ids: string[], hasOutageTurn: boolean): Promise<DecodedRow<T>[]> {
    const { counts, shared, table, options } = this.reader;
    const { loader, signal, holdings } = caller;
    signal?.throwIfAborted();
    const keys = new Set(ids.map((id) => table.keys.key(id)));
    const start = performance.now();
    counts.loads++;
    try {
      const held = { keys, hasOutageTurn, outer: holdings };
      const load = () => shared.nesting.within(held, () => loader.load(ids, signal));
      const rows = await (shared.telemetry?.load(this.reader.name, load) ?? load());
      if (options.probe) rows.forEach(({ stored }) => this.#recent.record(stored !== undefined));
      return rows;
    } catch (error) {
      if (!signal?.aborted && !this.isOwn(error)) counts.failedLoads++;
      throw error;
    } finally {
      counts.loadTime += performance.now() - start;
    }
  }

  isOwn(error: unknown): boolean {
    if (error instanceof UnstorableError) return true;
    const { ownErrors } = this.reader.options;
    try {
      return ownErrors ? ownErrors(error) === true : !isDatabaseFailure(error);
    } catch {
      // It did not recognise the error. Thrown from a refresh, this would end the process.
      return false;
    }
  }

  /** Leases that cannot be given back lapse by themselves. */
  async #giveBack(leased: Leased[], error: unknown): Promise<Result<T>> {
    if (this.isOwn(error)) {
      // It is a fact about the row, such as "not found", and so can be out of date.
      const wereHeld = await Promise.all(
        leased.map(({ lease }) => lease.release().catch(() => true)),
      );
      return { error, isOutdated: wereHeld.includes(false) };
    }
    const { backoff = 1000 } = this.reader.options;
    // The breaker counts all reports under one batch name as one failure.
    const report = backoff === 0 ? [] : ["BACKOFF", duration(backoff), "BATCH", randomToken()];
    await Promise.allSettled(leased.map(({ lease }) => lease.release(...report)));
    return { error };
  }
}

function resultOf<T>({ stored, value }: DecodedRow<T>, isOutdated = false): Result<T> {
  const outcome: Outcome<T> = stored
    ? { status: "LOADED", value: value as T }
    : { status: "NULL", value: null };
  return { outcome, stored, isOutdated };
}
