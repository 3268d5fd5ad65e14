import type { Command } from "../connection/driver.js";

/** How many words follow each option. TAGS comes last, and takes all that are left. */
// prettier-ignore
const ARITY = new Map(Object.entries({
  BRIEF: 0, FRESH: 0, DELETED: 0, CACHED: 0, DETAILS: 0, FORCE: 0, FILTER: 2, TAGS: Infinity,
}));

/** A command's arguments, as this package spells them. */
export class Words {
  readonly now = Math.floor(performance.now());
  readonly all: string[];

  constructor(readonly command: Command) {
    this.all = command.slice(1).map(String);
  }

  get key(): string {
    return this.all[0] ?? "";
  }

  /** The duration at that place, if one is there. */
  timeAt(index: number): number | undefined {
    return timeOf(this.all[index]);
  }

  /** Read in order from that place, so that an id or a tag cannot pass for an option. */
  options(from: number): Options {
    const options = new Options();
    for (let at = from; at < this.all.length; at++) {
      const name = this.all[at]!;
      if (!/^[A-Z]+$/.test(name)) continue;
      const count = ARITY.get(name) ?? 1;
      options.set(name, this.all.slice(at + 1, at + 1 + count));
      at += count;
    }
    return options;
  }
}

export class Options extends Map<string, string[]> {
  word(name: string): string | undefined {
    return this.get(name)?.[0];
  }

  time(name: string): number | undefined {
    return timeOf(this.word(name));
  }
}

function timeOf(word = ""): number | undefined {
  return word === "FOREVER" ? Infinity : /^\d+ms$/.test(word) ? parseInt(word) : undefined;
}
