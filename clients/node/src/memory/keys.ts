import type { Filters } from "./filters.js";
import type { Options, Words } from "./words.js";

class Entry {
  /** A marker has none. */
  value: Buffer | null = null;
  tags: string[] = [];
  freshUntil = 0;
  keptUntil = 0;
  early = 0;
  holder = 0;
  leasedAt = 0;
  leaseUntil = 0;
  backoffUntil = 0;
  settleUntil = 0;
  /** The count at its last fill or invalidation. */
  changed = 0;

  outdate(now: number, soft = 0): void {
    this.freshUntil = Math.min(this.freshUntil, now);
    this.keptUntil = Math.min(this.keptUntil, this.value ? now + soft : now);
  }
}

/** Values, markers, leases and tags, with the default policy's times and no jitter. */
export class Keys {
  readonly #entries = new Map<string, Entry>();
  readonly #tags = new Map<string, { changed: number; settleUntil: number }>();
  /** Orders all leases and writes. A token is the count at its making. */
  #count = 0;

  constructor(private readonly filters: Filters) {}

  get(words: Words, mayLease: boolean): unknown[] {
    const { now } = words;
    const options = words.options(1);
    // No follower is here, so a read that needs one loads.
    if (options.has("MAXSTALE"))
      return [options.has("AFTER") ? "BYPASS" : "UNCONFIRMED", null, null, 0];
    const entry = this.#entry(words);
    const { value, tags, freshUntil, leaseUntil, backoffUntil } = entry;
    const isFree = mayLease && now >= leaseUntil && now >= backoffUntil;
    const length = options.time("LEASE") ?? 3000;
    const lease = () => {
      Object.assign(entry, { holder: ++this.#count, leasedAt: now, leaseUntil: now + length });
      return String(entry.holder);
    };
    const isFresh = now < freshUntil;
    if (isFresh || (now < entry.keptUntil && !options.has("FRESH"))) {
      const token = value && isFree && now >= freshUntil - entry.early ? lease() : null;
      const status = !value ? "NULL" : isFresh ? "HIT" : "STALE";
      return [status, value, token, Math.abs(freshUntil - now), tags.length, length];
    }
    const [filter, id = ""] = options.get("FILTER") ?? [];
    if (filter && this.filters.lacks(filter, id, now)) return ["ABSENT", null, null, 0];
    if (now < backoffUntil) return ["FAILED", null, null, backoffUntil - now];
    if (isFree) return ["MISS", null, lease(), length];
    return ["BUSY", null, null, Math.max(0, leaseUntil - now)];
  }

  setValue(words: Words): string | null {
    const value = Buffer.from(words.command[2]!);
    return this.#fill(words, words.options(2), value, words.timeAt(2) ?? 300_000);
  }

  setNull(words: Words): string | null {
    const options = words.options(1);
    const ttl = words.timeAt(1) ?? (options.has("DELETED") ? 86_400_000 : 30_000);
    return this.#fill(words, options, null, ttl);
  }

  invalidate(words: Words): number {
    const { now } = words;
    const [entry, options] = [this.#entry(words), words.options(1)];
    const [filter, id = ""] = options.get("FILTER") ?? [];
    if (filter) this.filters.add(filter, id);
    const hadAny = now < Math.max(entry.keptUntil, entry.leaseUntil, entry.backoffUntil);
    this.#change(entry);
    entry.outdate(now, options.time("SOFT"));
    entry.settleUntil = Math.max(entry.settleUntil, now + (options.time("SETTLE") ?? 0));
    return Number(hadAny);
  }

  invalidateTag(words: Words): string {
    const { key: tag, now } = words;
    const options = words.options(1);
    const settleUntil = Math.max(
      this.#tags.get(tag)?.settleUntil ?? 0,
      now + (options.time("SETTLE") ?? 0),
    );
    this.#tags.set(tag, { changed: ++this.#count, settleUntil });
    for (const entry of this.#entries.values()) {
      if (entry.tags.includes(tag)) entry.outdate(now, options.time("SOFT"));
    }
    return "OK";
  }

  /** Renews a lease, or with zero ends it. */
  setLease(words: Words, length: number): number {
    const { now, all } = words;
    const [entry, options] = [this.#entry(words), words.options(2)];
    if (now >= entry.leaseUntil || all[1] !== String(entry.holder)) return 0;
    entry.leaseUntil = Math.min(now + length, entry.leasedAt + (options.time("LIMIT") ?? Infinity));
    entry.backoffUntil = now + (options.time("BACKOFF") ?? 0);
    return 1;
  }

  startingWith(prefix: string): string[] {
    return [...this.#entries.keys()].filter((key) => key.startsWith(prefix));
  }

  #fill(words: Words, options: Options, value: Buffer | null, ttl: number): string | null {
    const { now } = words;
    const entry = this.#entry(words);
    const tags = options.get("TAGS")?.slice(1) ?? [];
    const granted = Number(options.word("TOKEN") ?? this.#count);
    const causes = [entry, ...tags.flatMap((tag) => this.#tags.get(tag) ?? [])];
    if (causes.some(({ changed }) => changed > granted)) {
      if (entry.holder === granted) entry.leaseUntil = 0;
      return null;
    }
    const end = Math.min(...causes.map((it) => it.settleUntil).filter((until) => until > now));
    this.#change(entry);
    Object.assign(entry, { value, tags, early: options.time("EARLY") ?? 0 });
    entry.freshUntil = Math.min(end, now + ttl);
    entry.keptUntil = Math.min(end, now + ttl + (options.time("STALE") ?? 0));
    return "OK";
  }

  #change(entry: Entry): void {
    entry.changed = ++this.#count;
    entry.leaseUntil = entry.backoffUntil = 0;
  }

  #entry({ key }: Words): Entry {
    const entry = this.#entries.get(key) ?? new Entry();
    this.#entries.set(key, entry);
    return entry;
  }
}
