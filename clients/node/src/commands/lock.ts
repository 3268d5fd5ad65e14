import type { Command } from "../connection/driver.js";
import type { Link } from "../connection/link.js";
import { LockLostError } from "../errors.js";
import { Deadline, ignore, onAbort, POLL, TIMED_OUT, within } from "../waiting.js";
import { Hold } from "./hold.js";
import { randomToken } from "./lease.js";
import { duration } from "./table.js";

/** By this a server that has just restarted tells a lock from a value. */
const TOKEN_PREFIX = "lock:";

/** A held lock, which is renewed until it is released or garbage-collected. It is not reentrant. */
export class Lock {
  readonly #hold: Hold;
  #release?: Promise<void>;

  /** Greater for each later holder. A store that refuses lower ones is safe from a paused holder. */
  readonly fence: number;

  /** @internal */
  constructor(hold: Hold, fence: number) {
    this.#hold = hold;
    this.fence = fence;
    hold.watch(new WeakRef(this));
  }

  /** False for good, once the lock is released, is lost, or may be. It asks no server. */
  get isHeld(): boolean {
    return this.#hold.isHeld;
  }

  /** Aborts when the lock is lost, or may be. Pass it to the work that the lock protects. */
  get signal(): AbortSignal {
    return this.#hold.loss.signal;
  }

  /** Asks the server, and rejects with a LockLostError unless the lock is still held. */
  async verify(): Promise<void> {
    this.#requireHeld(await this.#hold.verify());
  }

  /** Rejects with a LockLostError if the lock was no longer held. A second call does nothing more. */
  release(): Promise<void> {
    return (this.#release ??= this.#hold.release().then((wasHeld) => this.#requireHeld(wasHeld)));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.release();
  }

  #requireHeld(isHeld: boolean): void {
    if (!isHeld) throw new LockLostError(this.#hold.key);
  }
}

export class LockRequest {
  readonly #command: Command;
  readonly #hold: Hold;

  constructor(
    private readonly link: Link,
    private readonly key: string,
    length: number,
  ) {
    const token = TOKEN_PREFIX + randomToken();
    this.#command = ["GUARD.LOCK", key, duration(length), "TOKEN", token, "DETAILS"];
    this.#hold = new Hold(link, key, token, length);
  }

  /** An abort only hastens the end: an UNLOCK sent at that moment could arrive before the grant. */
  async acquire(wait = 0, signal?: AbortSignal): Promise<Lock | null> {
    const deadline = new Deadline(wait);
    try {
      for (;;) {
        const lock = await this.#take(() => this.#ask());
        if (lock || deadline.hasPassed || signal?.aborted) return lock;
        const inTurn = await this.#take(() => this.#wait(deadline, signal));
        if (inTurn) return inTurn;
      }
    } catch (error) {
      // It may have been granted unseen.
      this.#giveBack();
      throw error;
    }
  }

  async #take(ask: () => Promise<unknown>): Promise<Lock | null> {
    const asked = performance.now();
    const grant = await ask();
    if (!Array.isArray(grant)) return null;
    const [, fence, lasts, missingReplicas] = grant as unknown[];
    // Now, before the application can block the connection that this one is modelled on.
    this.link.lines.toPrimary(this.link.driver.nodeOf(this.key));
    await this.#hold.begin(new Deadline(Number(lasts), asked), Number(missingReplicas));
    return new Lock(this.#hold, Number(fence));
  }

  #ask(): Promise<unknown> {
    return this.link.call(this.#command, { onLate: () => this.#giveBack() });
  }

  #giveBack(): void {
    this.link.sendAndForget(["GUARD.UNLOCK", this.key, this.#hold.token]);
  }

  async #wait(deadline: Deadline, signal?: AbortSignal): Promise<unknown> {
    const command = (wait: number): Command => [...this.#command, "WAIT", duration(wait)];
    const reply = this.link.lines.wait(this.key, command, deadline);
    // The same token ends the waiting call, once that has reached the server.
    const leave = async () => {
      do await this.#ask();
      while ((await within(reply, POLL)) === TIMED_OUT);
    };
    const stop = signal ? onAbort(signal, () => void leave().catch(ignore)) : ignore;
    const grant = await reply.finally(stop);
    if (grant === null && !signal?.aborted) await deadline.pause();
    return grant;
  }
}
