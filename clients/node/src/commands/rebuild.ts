// Reserves, loads and commits every shard of a filter under one token.

import type { Command } from "../connection/driver.js";
import type { FilterSize, FilterSource, Rebuild, Scan } from "../options.js";
import { abortable, Deadline } from "../waiting.js";
import { spell } from "./keys.js";
import { randomToken } from "./lease.js";
import { type Table, timed } from "./table.js";

const BATCH = 10_000;
const LONGEST_BATCH = 1000;
/** The server gives a silent build away after a minute, and a scan may take longer to begin. */
const LONGEST_SILENCE = 5000;

/** The scan is called only once every shard is reserved, so that no new row is missed. */
export class Build {
  readonly #token = randomToken();
  /** The shards that may hold this build, in the order in which they were asked. */
  readonly #reserved: string[] = [];

  constructor(
    private readonly table: Table,
    private readonly size: FilterSize,
    private readonly signal?: AbortSignal,
  ) {}

  async now(scan: Scan): Promise<Rebuild> {
    try {
      // In shard order, so that rivals meet at the first and exactly one goes on.
      for (const filter of this.table.keys.filters) {
        if ((await this.#request("GUARD.BFRESERVE", filter)) === null) return "BUSY";
      }
      return await this.#complete(scan);
    } finally {
      await this.#tellAll("GUARD.BFABORT");
    }
  }

  /** Builds if the server says that a shard is due. Otherwise it gives the time to ask again. */
  async ifDue({ scan, every }: FilterSource): Promise<Rebuild | number> {
    try {
      return (await this.#claim(every)) ?? (await this.#complete(scan));
    } finally {
      await this.#tellAll("GUARD.BFABORT");
    }
  }

  /** Asks the shards in order, and if one is due takes them all. Otherwise, the time to ask again. */
  async #claim(every: number): Promise<number | undefined> {
    const { filters } = this.table.keys;
    const claim = async (filter: string, ...force: string[]) => {
      const reply = await this.#request(
        "GUARD.BFCLAIM",
        filter,
        ...timed(every, "EVERY"),
        ...force,
      );
      const [status, token, ms] = reply as unknown[];
      if (token === null) this.#reserved.pop();
      return { status: String(status), ms: Number(ms) };
    };
    let soonest = Infinity;
    for (const filter of filters) {
      const { status, ms } = await claim(filter);
      if (status === "BUILD") {
        for (const other of filters.filter((it) => it !== filter)) {
          const forced = await claim(other, "FORCE");
          if (forced.status !== "BUILD") return forced.ms;
        }
        return undefined;
      }
      soonest = Math.min(soonest, ms);
      if (status !== "CURRENT") break;
    }
    return soonest;
  }

  /** The shard counts as reserved from now on, since a call that fails may have run. */
  #request(name: string, filter: string, ...options: string[]): Promise<unknown> {
    const { link, keys } = this.table;
    const { capacity, errorRate = 0.01 } = this.size;
    this.signal?.throwIfAborted();
    this.#reserved.push(filter);
    const size = [errorRate.toFixed(12), String(Math.ceil(capacity / keys.filters.length))];
    // The driver may send it again after a reconnection, when this build has been given up.
    const onLate = () => link.sendAndForget(["GUARD.BFABORT", filter, this.#token]);
    return link.call([name, filter, ...size, "TOKEN", this.#token, ...options], { onLate });
  }

  async #complete(scan: Scan): Promise<Rebuild> {
    // A build that is gone shows at the next load with ids.
    const timer = setInterval(() => void this.#tellAll("GUARD.BFLOAD"), LONGEST_SILENCE).unref();
    const count = await abortable(this.#load(scan), this.signal).finally(() =>
      clearInterval(timer),
    );
    if (count === 0) return "EMPTY";
    // The shard that was taken first goes last: it keeps rivals out until the end.
    const trust = timed(this.size.trust, "TRUST");
    for (const filter of this.#reserved.toReversed()) {
      await this.table.link.call(["GUARD.BFCOMMIT", filter, this.#token, ...trust]);
      this.#reserved.pop();
    }
    return "COMMITTED";
  }

  /** Gives the number of ids. */
  async #load(scan: Scan): Promise<number> {
    const { link, keys } = this.table;
    const loads = new Map<string, Command>();
    let count = 0;
    let due = new Deadline(LONGEST_BATCH);
    const flush = async () => {
      this.signal?.throwIfAborted();
      await Promise.all([...loads.values()].map((command) => link.call(command)));
      loads.clear();
      due = new Deadline(LONGEST_BATCH);
    };
    for await (const found of await scan({ signal: this.signal })) {
      const id = spell(found);
      const filter = keys.filterFor(id) ?? "";
      const command: Command = loads.get(filter) ?? ["GUARD.BFLOAD", filter, this.#token];
      command.push(id);
      loads.set(filter, command);
      if (++count % BATCH === 0 || due.hasPassed) await flush();
    }
    await flush();
    return count;
  }

  /** Waits for the replies, so that after an abort the caller can try again at once. */
  #tellAll(name: string): Promise<unknown> {
    const { link } = this.table;
    return Promise.allSettled(this.#reserved.map((it) => link.call([name, it, this.#token])));
  }
}
