import type { Command, NodeName } from "./driver.js";

const TICKS = 8;

export interface Call {
  command: Command;
  node: NodeName;
  tick: number;
  resolve(reply: unknown): void;
  reject(error: unknown): void;
}

/**
 * The commands that await a reply. One timer serves them all, as a timer each would slow a hit.
 * It counts its ticks, so a stalled event loop is not taken for a silent server.
 */
export class Calls {
  readonly #open = new Set<Call>();
  #tick = 0;
  #timer?: NodeJS.Timeout;

  constructor(
    private readonly timeout: number,
    private readonly onOverdue: (call: Call) => void,
  ) {}

  add(call: Call): void {
    call.tick = this.#tick;
    this.#open.add(call);
    this.#timer ??= setInterval(() => this.#expire(), this.timeout / TICKS).unref();
  }

  has(call: Call): boolean {
    return this.#open.has(call);
  }

  /** False if it had already been given up. */
  remove(call: Call): boolean {
    return this.#open.delete(call);
  }

  /** Takes out the calls to one node, or to all. */
  take(node?: NodeName): Call[] {
    const taken = [...this.#open].filter((call) => node === undefined || call.node === node);
    taken.forEach((call) => this.#open.delete(call));
    return taken;
  }

  #expire(): void {
    this.#tick++;
    for (const call of this.#open) {
      if (this.#tick - call.tick <= TICKS) return;
      this.#open.delete(call);
      this.onOverdue(call);
    }
    clearInterval(this.#timer);
    this.#timer = undefined;
  }
}
