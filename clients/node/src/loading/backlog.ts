// The writes that Redis has not taken yet. Reads bypass whatever those would change.

import { show } from "../checks.js";
import type { Table } from "../commands/table.js";
import type { Logger, TagOptions } from "../options.js";

export type Write =
  | { kind: "row"; table: Table; id: string }
  | { kind: "tag"; tag: string; options: TagOptions }
  // The first opens the gate of a filter that lacks dropped ids.
  | { kind: "suspend" | "clear"; table: Table };

type Kind = Write["kind"];

export class Backlog {
  dropped = 0;
  /** There is one write for each subject. */
  readonly #writes: Record<Kind, Map<string, Write>> = {
    row: new Map(),
    tag: new Map(),
    suspend: new Map(),
    clear: new Map(),
  };

  constructor(
    private readonly capacity: number,
    private readonly logger: Logger,
  ) {}

  /** Keys and tags. */
  get size(): number {
    return this.#writes.row.size + this.#writes.tag.size;
  }

  get isEmpty(): boolean {
    return this.size + this.#writes.clear.size + this.#writes.suspend.size === 0;
  }

  get hasTags(): boolean {
    return this.#writes.tag.size > 0;
  }

  covers(table: Table, key: string): boolean {
    return this.#writes.row.has(key) || this.#writes.clear.has(table.keys.prefix);
  }

  owesSuspension(table: Table): boolean {
    return this.#writes.suspend.has(subjectOf({ kind: "suspend", table }));
  }

  list(...kinds: Kind[]): Write[] {
    return kinds.flatMap((kind) => [...this.#writes[kind].values()]);
  }

  /** Past the capacity, whole caches are cleared instead. */
  keep(write: Write, allTables: Iterable<Table>): void {
    const isFull = this.size >= this.capacity && !this.#writes[write.kind].has(subjectOf(write));
    if (isFull && write.kind === "row") {
      const { table } = write;
      if (table.keys.filter !== undefined) this.#insert({ kind: "suspend", table });
      this.#overflow([table]);
    } else if (isFull && write.kind === "tag") {
      this.#overflow(allTables);
    } else {
      this.#insert(write);
    }
  }

  /** A write that came after the attempt began is another object, and stays. */
  settle(write: Write): void {
    const writes = this.#writes[write.kind];
    if (writes.get(subjectOf(write)) === write) writes.delete(subjectOf(write));
  }

  #insert(write: Write): void {
    const writes = this.#writes[write.kind];
    writes.set(subjectOf(write), { ...merge(writes.get(subjectOf(write)), write) });
  }

  #overflow(tables: Iterable<Table>): void {
    this.dropped++;
    for (const table of tables) {
      if (!this.#writes.clear.has(table.keys.prefix)) {
        this.logger.error(
          `writes are being dropped, with ${this.capacity} pending: the cache ` +
            `${show(table.keys.prefix)} is bypassed until it has been cleared`,
        );
      }
      this.#insert({ kind: "clear", table });
    }
  }
}

function subjectOf(write: Write): string {
  switch (write.kind) {
    case "row":
      return write.table.keys.key(write.id);
    case "tag":
      return write.tag;
    case "suspend":
      return write.table.keys.filters[0] ?? "";
    case "clear":
      return write.table.keys.prefix;
  }
}

/** One write that does the work of both. */
function merge(earlier: Write | undefined, write: Write): Write {
  if (earlier?.kind === "row" && write.kind === "row") {
    return write.table.keys.filter === undefined ? earlier : write;
  }
  if (earlier?.kind !== "tag" || write.kind !== "tag") return write;
  // Hard is the least soft.
  const soft = Math.min(earlier.options.soft ?? 0, write.options.soft ?? 0) || undefined;
  const settle = Math.max(earlier.options.settle ?? 0, write.options.settle ?? 0) || undefined;
  return { ...write, options: { soft, settle } };
}
