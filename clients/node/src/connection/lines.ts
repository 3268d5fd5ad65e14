// The connections that this package opens: for waiters, for barriers, and one to each primary.

import { abortable, type Deadline, POLL, Semaphore } from "../waiting.js";
import type { Command, Driver, NodeName } from "./driver.js";
import { Line } from "./line.js";

export const LONGEST_SERVER_WAIT = 60_000;

export class Lines {
  readonly #turns: Semaphore;
  readonly #waiting = new Map<Line, { node: NodeName; isIdle: boolean }>();
  readonly #apart = new Map<string, { node: NodeName; line: Line }>();
  readonly #primaries = new Map<NodeName, Line>();

  constructor(
    private readonly driver: Driver,
    private readonly timeout: number,
    private readonly mostWaiting: number,
  ) {
    this.#turns = new Semaphore(mostWaiting);
  }

  /**
   * Runs the command, made for a time to wait, on a line of its own. Gives undefined, after a
   * pause, if none is free or it fails: the caller then asks again on the shared connection, which
   * reports whatever is really wrong.
   */
  async wait(
    key: string,
    command: (wait: number) => Command,
    deadline: Deadline,
    signal?: AbortSignal,
  ): Promise<unknown> {
    if (!(await this.#turns.acquire(Math.min(POLL, deadline.left), signal))) return undefined;
    const line = this.#borrow(this.driver.nodeOf(key));
    try {
      const wait = Math.min(deadline.left, LONGEST_SERVER_WAIT);
      return await abortable(line.call(command(wait), wait), signal);
    } catch {
      if (signal?.aborted) line.close();
      await deadline.pause(signal);
      return undefined;
    } finally {
      const use = this.#waiting.get(line);
      if (use) use.isIdle = true;
      this.#turns.release();
    }
  }

  /** For a key's blocking commands, one at a time. It is none of the waiting connections. */
  apart(key: string, node: NodeName): Line {
    const known = this.#apart.get(key);
    if (known?.node === node && known.line.isUsable) return known.line;
    known?.line.close();
    const line = this.#open(node);
    this.#apart.set(key, { node, line });
    return line;
  }

  /** For commands that the application's client would misroute, add its prefix to, or repeat. */
  toPrimary(node: NodeName): Line {
    const known = this.#primaries.get(node);
    if (known?.isUsable) return known;
    known?.close();
    const line = this.#open(node);
    this.#primaries.set(node, line);
    return line;
  }

  closePrimary(node: NodeName): void {
    this.#primaries.get(node)?.close();
    this.#primaries.delete(node);
  }

  keepPrimaries(nodes: NodeName[]): void {
    for (const node of this.#primaries.keys()) if (!nodes.includes(node)) this.closePrimary(node);
  }

  /** Closes the lines to one node, or to all. */
  closeAll(only?: NodeName): void {
    const isMeant = (node: NodeName) => only === undefined || node === only;
    this.#waiting.forEach(({ node }, line) => isMeant(node) && line.close());
    this.#apart.forEach(({ node, line }) => isMeant(node) && line.close());
    this.#primaries.forEach((line, node) => isMeant(node) && line.close());
  }

  #borrow(node: NodeName): Line {
    let spare: Line | undefined;
    for (const [line, use] of this.#waiting) {
      if (!use.isIdle) continue;
      if (!line.isUsable) {
        line.close();
        this.#waiting.delete(line);
      } else if (use.node === node) {
        use.isIdle = false;
        return line;
      } else {
        spare = line;
      }
    }
    if (spare && this.#waiting.size >= this.mostWaiting) {
      spare.close();
      this.#waiting.delete(spare);
    }
    const line = this.#open(node);
    this.#waiting.set(line, { node, isIdle: false });
    return line;
  }

  #open(node: NodeName): Line {
    return new Line(this.driver.socketTo(node), this.timeout);
  }
}
