// Shares GUARD.AWAIT: one is in flight for each key that is awaited, and a read takes the next.
// The one in flight was sent before the read asked, and so may not cover a commit that it must see.

import { setTimeout as sleep } from "node:timers/promises";
import { show } from "../checks.js";
import { duration } from "../commands/table.js";
import { isUnavailable, messageOf } from "../connection/failures.js";
import { LONGEST_SERVER_WAIT } from "../connection/lines.js";
import type { Link } from "../connection/link.js";
import { abortable, Semaphore } from "../waiting.js";

/** With confirming off, `maxStaleness` still needs its barriers. */
const SPARE_PERMITS = 65_535;

type Proof = string | undefined;

/** One key's barriers. */
interface Queue {
  key: string;
  /** Yet to be sent. */
  next?: Promise<Proof>;
  inFlight?: Promise<Proof>;
  freeAt: number;
  hasWarned?: boolean;
}

export class Barriers {
  readonly confirms: boolean;
  readonly wait: number;
  readonly #permits: Semaphore;
  readonly #queues = new Map<string, Queue>();

  constructor(
    private readonly link: Link,
    permits: number,
    wait: number,
    private readonly interval: number,
  ) {
    this.confirms = permits > 0;
    this.wait = Math.min(wait, LONGEST_SERVER_WAIT);
    this.#permits = new Semaphore(permits || SPARE_PERMITS);
  }

  /** For each key, the proof of a barrier that was sent after this call. A batch takes one permit. */
  async pass(keys: string[], signal?: AbortSignal): Promise<Proof[]> {
    if (!this.#permits.tryAcquire()) return [];
    try {
      return await abortable(Promise.all(keys.map((key) => this.#joinNext(key))), signal);
    } finally {
      this.#permits.release();
    }
  }

  #joinNext(key: string): Promise<Proof> {
    const queue = this.#queues.get(key) ?? { key, freeAt: 0 };
    this.#queues.set(key, queue);
    return (queue.next ??= this.#sendInTurn(queue));
  }

  async #sendInTurn(queue: Queue): Promise<Proof> {
    await queue.inFlight;
    const rest = queue.freeAt - performance.now();
    if (rest > 0) await sleep(rest);
    queue.next = undefined;
    queue.freeAt = performance.now() + this.interval;
    return (queue.inFlight = this.#send(queue));
  }

  async #send(queue: Queue): Promise<Proof> {
    const { link, wait } = this;
    let cause = "no follower has that prefix";
    try {
      const reply = await link.callApart(["GUARD.AWAIT", queue.key, duration(wait)], wait);
      const [status, proof] = reply as [Buffer, Buffer | null];
      if (String(status) !== "UNFOLLOWED") return proof?.toString();
    } catch (error) {
      if (isUnavailable(error)) return undefined;
      cause = messageOf(error);
    }
    if (queue.hasWarned) return undefined;
    queue.hasWarned = true;
    link.logger.warn(`reads under ${show(queue.key)} cannot be confirmed, so they load: ${cause}`);
    return undefined;
  }
}
