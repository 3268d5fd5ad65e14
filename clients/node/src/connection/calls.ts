import type { Command, NodeName } from "./driver.js";

const TICKS = 8;

export class Call {
  isOpen = true;
  tick = 0;
  older: Call | undefined;
  newer: Call | undefined;

  constructor(
    readonly command: Command,
    readonly node: NodeName,
    readonly resolve: (reply: unknown) => void,
    readonly reject: (error: unknown) => void,
  ) {}
}

/**
 * The commands that await a reply, in a linked list under one timer: a Set, or a timer each, would
 * slow every hit. It counts its ticks, so a stalled event loop is not taken for a silent server.
 */
export class Calls {
  #oldest: Call | undefined;
  #newest: Call | undefined;
  #tick = 0;
  #timer?: NodeJS.Timeout;

  constructor(
    private readonly timeout: number,
    private readonly onOverdue: (call: Call) => void,
  ) {}

  add(call: Call): void {
    call.tick = this.#tick;
    call.older = this.#newest;
    if (this.#newest) this.#newest.newer = call;
    else this.#oldest = call;
    this.#newest = call;
    this.#timer ??= setInterval(() => this.#expire(), this.timeout / TICKS).unref();
  }

  /** False if it had already been given up. */
  remove(call: Call): boolean {
    const { isOpen, older, newer } = call;
    if (!isOpen) return false;
    if (older) older.newer = newer;
    else this.#oldest = newer;
    if (newer) newer.older = older;
    else this.#newest = older;
    call.older = call.newer = undefined;
    call.isOpen = false;
    return true;
  }

  /** Takes out the calls to one node, or to all. */
  take(node?: NodeName): Call[] {
    const taken: Call[] = [];
    for (let call = this.#oldest; call; call = call.newer) {
      if (node === undefined || call.node === node) taken.push(call);
    }
    return taken.filter((call) => this.remove(call));
  }

  #expire(): void {
    this.#tick++;
    for (let call = this.#oldest; call; call = this.#oldest) {
      if (this.#tick - call.tick <= TICKS) return;
      this.remove(call);
      this.onOverdue(call);
    }
    clearInterval(this.#timer);
    this.#timer = undefined;
  }
}
