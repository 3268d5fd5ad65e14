const REMEMBERED = 32;
const FEWEST_SEEN = 16;

/** Whether the last ids that were loaded or probed had a row. */
export class RecentLoads {
  readonly #hadRow: boolean[] = [];

  record(hasRow: boolean): void {
    if (this.#hadRow.push(hasRow) > REMEMBERED) this.#hadRow.shift();
  }

  get mostFoundNothing(): boolean {
    const seen = this.#hadRow.length;
    return seen >= FEWEST_SEEN && 2 * this.#hadRow.filter((it) => !it).length > seen;
  }
}
