// Waits for a filter's mark that is later than the start of a read, so that its ABSENT is sure.

import type { Asker, Question } from "../commands/ask.js";
import { Deadline, Semaphore } from "../waiting.js";

interface Doubt {
  question: Question;
  flight: { begun: number };
}

export class Confirmer {
  readonly isOn: boolean;
  readonly #permits: Semaphore;

  constructor(
    permits: number,
    readonly wait: number,
    private readonly interval: number,
  ) {
    this.isOn = permits > 0;
    this.#permits = new Semaphore(permits);
  }

  /** Gives the reads that must be made again without the filter, or undefined if no permit is free. */
  async confirm<D extends Doubt>(
    asker: Asker,
    doubts: D[],
    onConfirmed: (doubt: D) => void,
    signal?: AbortSignal,
  ): Promise<D[] | undefined> {
    if (!this.#permits.tryAcquire()) return undefined;
    try {
      const deadline = new Deadline(this.wait);
      const open = new Set(doubts);
      const passed: D[] = [];
      const ask = async (doubt: D) => {
        const waited = Math.floor(performance.now() - doubt.flight.begun);
        const { word, age } = await asker.gateOf(doubt.question);
        if (word === "ABSENT" && age >= waited) return;
        open.delete(doubt);
        if (word === "ABSENT") onConfirmed(doubt);
        else passed.push(doubt);
      };
      do {
        await deadline.pause(signal, this.interval);
        await Promise.all([...open].map(ask));
      } while (open.size > 0 && !deadline.hasPassed);
      return [...passed, ...open];
    } finally {
      this.#permits.release();
    }
  }
}
