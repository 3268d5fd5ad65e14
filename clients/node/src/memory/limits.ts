import type { Words } from "./words.js";

/** Locks and rate limits. */
export class Limits {
  readonly #locks = new Map<string, { token: string | undefined; until: number }>();
  readonly #uses = new Map<string, { at: number; cost: number }[]>();
  #fence = 0;

  lock(words: Words): unknown[] | null {
    const { key, now } = words;
    if (now < (this.#locks.get(key)?.until ?? 0)) return null;
    const [length, token] = [words.timeAt(1) ?? 0, words.options(2).word("TOKEN")];
    this.#locks.set(key, { token, until: now + length });
    return [token, ++this.#fence, length, 0];
  }

  verify(words: Words): number[] {
    const [lock, renewal] = [this.#held(words), words.options(2).time("RENEW")];
    if (lock && renewal) lock.until = words.now + renewal;
    return [lock ? lock.until - words.now : 0, 0];
  }

  unlock(words: Words): boolean {
    return this.#held(words) !== undefined && this.#locks.delete(words.key);
  }

  throttle(words: Words): number[] {
    const { key, all, now } = words;
    const [window, cost] = [words.timeAt(2) ?? 0, Number(words.options(3).word("COST"))];
    const recent = (this.#uses.get(key) ?? []).filter(({ at }) => now < at + window);
    this.#uses.set(key, recent);
    const left = recent.reduce((rest, use) => rest - use.cost, Number(all[1]));
    if (cost <= left) {
      recent.push({ at: now, cost });
      return [1, left - cost, 0];
    }
    let freed = left;
    const enough = recent.find((use) => cost <= (freed += use.cost));
    return [0, Math.max(0, left), enough ? enough.at + window - now : window];
  }

  #held({ key, all, now }: Words) {
    const lock = this.#locks.get(key);
    return lock && lock.token === all[1] && now < lock.until ? lock : undefined;
  }
}
