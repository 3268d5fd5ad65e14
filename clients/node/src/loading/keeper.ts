// Builds a filter from its source whenever it needs that. Every instance runs a keeper, and a
// lock lets one of them work.

import { show } from "../checks.js";
import {
  inspectFilter,
  type Shard,
  suspend,
  suspendUnlessMarked,
} from "../commands/filter-state.js";
import { LockRequest } from "../commands/lock.js";
import { rebuild } from "../commands/rebuild.js";
import type { Table } from "../commands/table.js";
import { isUnavailable, messageOf } from "../connection/failures.js";
import type { FilterSource } from "../options.js";
import { Deadline } from "../waiting.js";
import type { Shared } from "./shared.js";

const BETWEEN_CHECKS = 5000;
const FIRST_PAUSE = 1000;
const LONGEST_PAUSE = 60_000;
const LOCK_LENGTH = 10_000;
const NEARLY_FULL = 0.7;

/** How many events that can leave a filter without some ids had happened. */
interface Doubts {
  /** The server behind a new connection may hold an old copy. */
  connections: number;
  suspensions: number;
}

export class Keeper {
  /** The connections as of the last check that saw every shard. */
  #checked = -1;
  /** How many suspensions for dropped writes have been made good. */
  #repaired = 0;
  /** We took the schedule's turn, and have not committed since. */
  #isDue = false;
  /** After a build that did not commit, none starts before this. */
  #rest = new Deadline(0);
  #nextPause = FIRST_PAUSE;

  constructor(
    private readonly shared: Shared,
    private readonly table: Table,
    private readonly name: string,
    private readonly source: FilterSource,
  ) {
    void this.#run();
  }

  /** Whether reads may use the filter. */
  get isTrusted(): boolean {
    return this.#checked === this.table.link.health.changes && this.#repaired === this.#suspensions;
  }

  get #suspensions(): number {
    return this.shared.writer.suspensions.get(this.name) ?? 0;
  }

  async #run(): Promise<void> {
    const { link } = this.table;
    while (!link.isClosed) {
      const doubts = { connections: link.health.changes, suspensions: this.#suspensions };
      try {
        if (!link.driver.isClosed()) await this.#check(doubts);
      } catch (error) {
        if (!isUnavailable(error)) this.#warn("cannot check the filter", error);
      }
      if (doubts.connections !== link.health.changes && !link.health.isInOutage) {
        // The bell rang during the check.
        await link.health.bell.sleep(10);
      } else {
        const usual = this.isTrusted ? BETWEEN_CHECKS : FIRST_PAUSE;
        await link.health.bell.sleep(Math.min(usual, this.source.every, this.#rest.left || usual));
      }
    }
  }

  async #check(doubts: Doubts): Promise<void> {
    const { table } = this;
    // Another's build may have begun before our writes were dropped, and committed since.
    if (doubts.suspensions > this.#repaired) await suspendUnlessMarked(table);
    let lock;
    try {
      lock = await new LockRequest(table.link, `${this.name}:keeper`, LOCK_LENGTH).acquire();
    } finally {
      // Without the lock we only look: a suspension could undo the holder's commit.
      if (!lock) await this.#look(doubts);
    }
    if (!lock) return;
    try {
      await this.#repair(doubts);
    } finally {
      await lock.release();
    }
  }

  /** Trusts the filter if it is fit. Gives its shards, unless it belongs to whatever marks it. */
  async #look(doubts: Doubts): Promise<Shard[] | undefined> {
    const shards = await inspectFilter(this.table);
    const isMarked = shards.some((shard) => shard.isMarked);
    if (isMarked) this.#repaired = doubts.suspensions;
    if (isMarked || !shards.some(mayLackIds)) this.#checked = doubts.connections;
    return isMarked ? undefined : shards;
  }

  async #repair(doubts: Doubts): Promise<void> {
    const { link } = this.table;
    const shards = await this.#look(doubts);
    if (!shards) return;
    await suspend(
      link,
      shards.filter(mayLackIds).map(({ name }) => name),
    );
    this.#checked = doubts.connections;
    if (!this.#rest.hasPassed) return;
    const isOurTurn = await new LockRequest(link, `${this.name}:rebuilt`, this.source.every).ask();
    this.#isDue ||= isOurTurn;
    const isUnfit = (it: Shard) => it.isUnbuilt || it.isInherited || it.fillRatio > NEARLY_FULL;
    if (!this.#isDue && doubts.suspensions === this.#repaired && !shards.some(isUnfit)) return;
    if (await this.#build(shards)) {
      this.#repaired = doubts.suspensions;
      this.#isDue = false;
      this.#nextPause = FIRST_PAUSE;
    } else {
      this.#rest = new Deadline(this.#nextPause);
      this.#nextPause = Math.min(2 * this.#nextPause, LONGEST_PAUSE);
    }
  }

  /** True if it committed. */
  async #build(shards: Shard[]): Promise<boolean> {
    const { table, source } = this;
    // Shards are of one size, so the fullest decides.
    const fullest = Math.max(...shards.map(({ items }) => items));
    const capacity = Math.max(source.capacity, 2 * fullest * shards.length);
    try {
      const end = await rebuild(
        table,
        { ...source, capacity },
        source.scan,
        this.shared.life.signal,
      );
      if (end === "COMMITTED")
        table.link.logger.info(`built the filter ${show(this.name)} for ${capacity} ids`);
      if (end === "EMPTY") this.#warn("cannot build the filter", "its source has no ids");
      return end === "COMMITTED";
    } catch (error) {
      this.#warn("cannot build the filter", error);
      return false;
    }
  }

  #warn(complaint: string, cause: unknown): void {
    const { link } = this.table;
    if (!link.isClosed) link.logger.warn(`${complaint} ${show(this.name)}: ${messageOf(cause)}`);
  }
}

function mayLackIds(shard: Shard): boolean {
  return shard.isInherited && shard.isGating;
}
