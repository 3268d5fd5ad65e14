// Builds a filter from its source whenever the server says so. Every instance runs a keeper.

import { setTimeout as sleep } from "node:timers/promises";
import { show } from "../checks.js";
import { Build } from "../commands/rebuild.js";
import type { Table } from "../commands/table.js";
import { isUnavailable, messageOf } from "../connection/failures.js";
import type { FilterSource } from "../options.js";

const FIRST_PAUSE = 1000;
const LONGEST_PAUSE = 60_000;

/** It ends with the signal. */
export async function keepFilter(
  table: Table,
  source: FilterSource,
  signal: AbortSignal,
): Promise<void> {
  const { link, keys } = table;
  let backoff = FIRST_PAUSE;
  while (!signal.aborted) {
    let pause = Math.min(FIRST_PAUSE, source.every);
    try {
      // The application may have yet to open its client.
      const end = link.driver.isClosed()
        ? pause
        : await new Build(table, source, signal).ifDue(source);
      if (end === "EMPTY") throw new Error("its source has no ids");
      if (typeof end === "number") {
        pause = end;
      } else {
        link.logger.info(`built the filter ${show(keys.filter)}`);
        backoff = FIRST_PAUSE;
      }
    } catch (error) {
      pause = FIRST_PAUSE;
      if (!isUnavailable(error) && !signal.aborted) {
        link.logger.warn(`cannot build the filter ${show(keys.filter)}: ${messageOf(error)}`);
        [pause, backoff] = [backoff, Math.min(2 * backoff, LONGEST_PAUSE)];
      }
    }
    await sleep(pause, undefined, { ref: false });
  }
}
