import type { Words } from "./words.js";

/** Filters as exact sets. */
export class Filters {
  readonly #live = new Map<string, { ids: Set<string>; committedAt: number; trust: number }>();
  readonly #builds = new Map<string, { ids: Set<string>; token: string | undefined }>();

  lacks(name: string, id: string, now: number): boolean {
    const filter = this.#live.get(name);
    return filter !== undefined && now - filter.committedAt < filter.trust && !filter.ids.has(id);
  }

  add(name: string, id: string): void {
    this.#live.get(name)?.ids.add(id);
    this.#builds.get(name)?.ids.add(id);
  }

  /** Null while another build is under way. */
  reserve(words: Words): string | null {
    const token = words.options(3).word("TOKEN");
    const build = this.#builds.get(words.key) ?? { ids: new Set(), token };
    this.#builds.set(words.key, build);
    return build.token === token ? (token ?? null) : null;
  }

  claim(words: Words): unknown[] {
    const [filter, options] = [this.#live.get(words.key), words.options(3)];
    if (filter && !options.has("FORCE")) {
      const due = filter.committedAt + Math.min(filter.trust, options.time("EVERY") ?? Infinity);
      if (words.now < due) return ["CURRENT", null, Math.min(due - words.now, 5000)];
    }
    const token = this.reserve(words);
    return [token ? "BUILD" : "BUSY", token, 1000];
  }

  load({ key, all }: Words): number {
    for (const id of all.slice(2)) this.#builds.get(key)?.ids.add(id);
    return 0;
  }

  end(words: Words, commits: boolean): number {
    const { key, all, now } = words;
    const build = this.#builds.get(key);
    if (!build || build.token !== all[1]) return 0;
    this.#builds.delete(key);
    const trust = words.options(2).time("TRUST") ?? Infinity;
    if (commits) this.#live.set(key, { ids: build.ids, committedAt: now, trust });
    return 1;
  }
}
