import type { Command } from "../connection/driver.js";
import type { Link } from "../connection/link.js";
import { LockLostError } from "../errors.js";
import { Deadline, ignore, onAbort, POLL, TIMED_OUT, within } from "../waiting.js";
import { Lease, randomToken } from "./lease.js";
import { duration } from "./table.js";

/** Starts every lock's token, so that the server can tell a lock from a value in a sweep. */
const TOKEN_PREFIX = "lock:";

/** A held lock, which is renewed until it is released. It is not reentrant. */
export class Lock {
  readonly #lease: Lease;
  readonly #loss = new AbortController();
  #release?: Promise<void>;

  /** @internal */
  constructor(lease: Lease) {
    this.#lease = lease;
    lease.onLost = () => this.#loss.abort(new LockLostError(lease.key));
  }

  /** False once a renewal was refused, or none has succeeded for the lock's whole length. */
  get isHeld(): boolean {
    return this.#lease.isHeld;
  }

  /** Aborts when the lock is lost. Pass it to the work that the lock protects. */
  get signal(): AbortSignal {
    return this.#loss.signal;
  }

  /** Rejects with a LockLostError if the lock was no longer held. A second call does nothing more. */
  release(): Promise<void> {
    return (this.#release ??= this.#lease.release().then((wasHeld) => {
      if (!wasHeld) throw new LockLostError(this.#lease.key);
    }));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.release();
  }
}

export class LockRequest {
  readonly #command: Command;
  readonly #lease: Lease;

  constructor(
    private readonly link: Link,
    private readonly key: string,
    length: number,
  ) {
    const token = TOKEN_PREFIX + randomToken();
    this.#command = ["GUARD.LOCK", key, duration(length), "TOKEN", token];
    this.#lease = new Lease(link, key, token, length);
  }

  /** An abort only hastens the end: an UNLOCK sent at that moment could arrive before the grant. */
  async acquire(wait = 0, signal?: AbortSignal): Promise<Lock | null> {
    const deadline = new Deadline(wait);
    try {
      if (await this.#ask()) return this.#hold(true);
      while (!deadline.hasPassed && !signal?.aborted) {
        if ((await this.#wait(deadline, signal)) || (await this.#ask())) return this.#hold(false);
      }
      return null;
    } catch (error) {
      // It may have been granted unseen.
      this.#lease.drop();
      throw error;
    }
  }

  async #ask(): Promise<boolean> {
    const onLate = () => this.link.sendAndForget(["GUARD.UNLOCK", this.key, this.#lease.token]);
    return (await this.link.call(this.#command, { onLate })) !== null;
  }

  #hold(isJustGranted: boolean): Lock {
    this.#lease.keepAlive(isJustGranted);
    return new Lock(this.#lease);
  }

  async #wait(deadline: Deadline, signal?: AbortSignal): Promise<boolean> {
    const command = (wait: number): Command => [...this.#command, "WAIT", duration(wait)];
    const reply = this.link.lines.wait(this.key, command, deadline);
    // The same token ends the waiting call, once that has reached the server.
    const leave = async () => {
      do await this.#ask();
      while ((await within(reply, POLL)) === TIMED_OUT);
    };
    const stop = signal ? onAbort(signal, () => void leave().catch(ignore)) : ignore;
    const token = await reply.finally(stop);
    if (token === null && !signal?.aborted) await deadline.pause();
    return Boolean(token);
  }
}
