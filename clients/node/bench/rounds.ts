// Short rounds that alternate, so that a busy machine slows both sides alike.

import { setImmediate } from "node:timers/promises";

export const KEYS = 2000;
export const ROUNDS = 41;
export const rowOf = (id: number) => ({
  id,
  user: 4711,
  total: 42.5,
  state: "paid",
  note: "x".repeat(40),
});

export type Read = (id: number) => Promise<unknown>;

/** Reads a second. No two callers read one key at once, so none shares a request. */
export async function rate(read: Read, callers: number, reads: number): Promise<number> {
  let next = 0;
  const start = performance.now();
  const caller = async () => {
    while (next < reads) await read(next++ % KEYS);
  };
  await Promise.all(Array.from({ length: callers }, caller));
  return (reads / (performance.now() - start)) * 1000;
}

/** Our median rate, and its ratio to theirs, with the quartiles. */
export async function compare(ours: Read, theirs: Read, callers: number, reads: number) {
  for (const read of [theirs, ours]) await rate(read, callers, 5 * reads);
  const ratios: number[] = [];
  const rates: number[] = [];
  for (let round = 0; round < ROUNDS; round++) {
    const measured = new Map<Read, number>();
    for (const read of round % 2 ? [theirs, ours] : [ours, theirs]) {
      // Local hits alone would never let a timer or a socket have its turn.
      await setImmediate();
      measured.set(read, await rate(read, callers, reads));
    }
    ratios.push(measured.get(ours)! / measured.get(theirs)!);
    rates.push(measured.get(ours)!);
  }
  const [low, median, high] = [0.25, 0.5, 0.75].map((share) => quantile(ratios, share).toFixed(2));
  return { hits: Math.round(quantile(rates, 0.5)), ratio: `${median} (${low} to ${high})` };
}

function quantile(values: number[], share: number): number {
  return values.toSorted((a, b) => a - b)[Math.round(share * (values.length - 1))]!;
}
