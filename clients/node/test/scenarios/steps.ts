// Runs a scenario's steps, and checks their results.

import assert from "node:assert/strict";
import { ConfigError, LockLostError, RejectedError, UnavailableError } from "redis-guard";
import { eventually } from "../support/eventually.js";
import { type Step, wordsOf } from "./script.js";
import { UnknownVerb, type World } from "./world.js";

const KINDS = [
  [UnavailableError, "unavailable"],
  [ConfigError, "config"],
  [LockLostError, "lock"],
  [RejectedError, "rejected"],
] as const;

export class Steps {
  readonly #saved = new Map<string, string>();
  readonly #background = new Map<string, { results: Promise<string[]>; stop: AbortController }>();

  constructor(private readonly world: World) {}

  async run(steps: Step[]): Promise<void> {
    for (const step of steps) {
      for (let round = 0; round < (step.repeat ?? 0); round++) await this.run(step.steps ?? []);
      if (step.repeat) continue;
      if (step.start) {
        const stop = new AbortController();
        this.#background.set(step.start, { results: this.#copies(step, 0, stop.signal), stop });
      } else if (step.eventually) {
        let attempt = 0;
        await eventually(JSON.stringify(step), async () =>
          this.#check(step, await this.#copies(step, attempt++)),
        );
      } else {
        this.#check(step, await this.#copies(step, 0));
      }
    }
  }

  async end(): Promise<void> {
    for (const { stop } of this.#background.values()) stop.abort();
    await this.world.close();
  }

  async #copies(step: Step, attempt: number, signal?: AbortSignal): Promise<string[]> {
    const copies = Array.from({ length: step.times ?? 1 }, (_, copy) =>
      this.#once(step, step.times ? copy : attempt, signal),
    );
    return (await Promise.all(copies)).flat();
  }

  async #once(step: Step, n: number, signal?: AbortSignal): Promise<string[]> {
    const line = step.do!.replace(/\$(\w+)/g, (_, name: string) =>
      name === "n" ? String(n) : this.#saved.get(name)!,
    );
    const [verb = "", ...words] = wordsOf(line);
    if (verb === "join" || verb === "cancel") {
      const { results, stop } = this.#background.get(words[0]!)!;
      if (verb === "join") return results;
      stop.abort();
      return results.then(() => ["OK"]);
    }
    try {
      return [(await this.world.run(verb, words, step, signal)) ?? "OK"].flat().map(String);
    } catch (error) {
      if (error instanceof UnknownVerb || error instanceof TypeError) throw error;
      const kind = KINDS.find(([type]) => error instanceof type)?.[1] ?? "load";
      return [`ERROR ${kind}: ${(error as Error).message}`];
    }
  }

  #check(step: Step, all: string[]): void {
    const { pick, is, min = -Infinity, max = Infinity } = step;
    const results = pick === undefined ? all : all.map((it) => it.split(" ")[pick] ?? it);
    const joined = results.join(", ");
    const expect = (holds: boolean) =>
      assert.ok(holds, `${JSON.stringify(step)} gave ${joined.slice(0, 500)}`);
    const matches = (pattern: string, text: string) => RegExp(`^(?:${pattern})$`, "s").test(text);
    if (is !== undefined) expect(matches(is, joined));
    if (step.all !== undefined)
      expect(results.length > 0 && results.every((it) => matches(step.all!, it)));
    if ((is ?? step.all) === undefined) expect(!all.some((it) => it.startsWith("ERROR")));
    if ((step.min ?? step.max) !== undefined)
      expect(Number(joined) >= min && Number(joined) <= max);
    if (step.save) this.#saved.set(step.save, joined);
  }
}
