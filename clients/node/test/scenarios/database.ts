import { gate } from "../support/eventually.js";
import { ioError } from "../support/service.js";

export class Database {
  readonly rows: Map<string, string>;
  readonly counts: Record<string, number> = { loads: 0, probes: 0, scans: 0, rows: 0 };
  broken?: string;
  #held?: ReturnType<typeof gate<void>>;

  constructor(ids: string[]) {
    this.rows = new Map(ids.map((id) => [id, `v${id}`]));
  }

  hold(): void {
    this.#held ??= gate();
  }

  resume(): void {
    this.#held?.open();
    this.#held = undefined;
  }

  async query(
    kind: "load" | "probe" | "scan",
    ids = [...this.rows.keys()],
  ): Promise<Map<string, string>> {
    const found = new Map(
      ids.filter((id) => this.rows.has(id)).map((id) => [id, this.rows.get(id)!]),
    );
    this.counts[`${kind}s`]!++;
    if (kind === "load") this.counts.rows! += ids.length;
    await this.#held?.opened;
    if (this.broken === kind) throw ioError("disk on fire");
    if (this.broken === "own" && kind === "load") throw new Error("no such order");
    return found;
  }
}
