// How long a granted lock is sure to last, and the watch that keeps that up to date.

import { setTimeout as sleep } from "node:timers/promises";
import type { Command } from "../connection/driver.js";
import { messageOf } from "../connection/failures.js";
import type { Link } from "../connection/link.js";
import { LockLostError, UnavailableError } from "../errors.js";
import { Deadline, ignore, later } from "../waiting.js";
import { timed } from "./table.js";

const WATCH_PERIOD = 250;
/** Between polls for the replicas. The last repeats. */
const PAUSES = [0, 0, 0, 1, 2, 4, 8, 16, 32, 64, 128];
/** By this poll a replica is late enough to ask Sentinel about it. */
const LATE = 8;

export class Hold {
  readonly loss = new AbortController();
  /** Once that has passed, it never changes. */
  #until = new Deadline(0);
  #isReleased = false;
  #cancelLook = ignore;
  #cancelLapse = ignore;

  constructor(
    private readonly link: Link,
    readonly key: string,
    readonly token: string,
    private readonly length: number,
  ) {}

  /** The grant lasts `until` on the primary, and so many replicas do not yet have it. */
  async begin(until: Deadline, missingReplicas: number): Promise<void> {
    const isSure = missingReplicas === 0 || this.link.replicaWait === 0;
    this.#until = isSure ? until : await this.#replicated();
    if (!this.isHeld) throw this.#unavailable("it ended before it could be used");
    this.#awaitEnd();
  }

  get isHeld(): boolean {
    return !this.#isReleased && !this.#until.hasPassed;
  }

  async verify(): Promise<boolean> {
    if (this.isHeld && (await this.#ask())[0] === 0) this.#setEnd(new Deadline(0));
    return this.isHeld;
  }

  /** False unless the lock was held until now. */
  async release(): Promise<boolean> {
    const wasHeld = this.isHeld;
    this.#awaitEnd();
    this.#isReleased = true;
    this.#cancelLook();
    this.#cancelLapse();
    const reply = this.link.callAsHolder(["GUARD.UNLOCK", this.key, this.token]);
    return Number(await (wasHeld ? reply : reply.catch(ignore))) === 1 && wasHeld;
  }

  /** Renews the lock once a third of it is gone. Meanwhile it looks for a loss. */
  watch(holder: WeakRef<object>): void {
    const look = async () => {
      if (!this.isHeld || this.link.isClosed) return;
      if (!holder.deref()) {
        const name = JSON.stringify(this.key);
        return this.link.logger.warn(`the holder of the lock ${name} is gone: it will lapse`);
      }
      const renewal = this.#until.left <= (this.length * 2) / 3 ? this.length : undefined;
      // A failure is not final: the next try may be in time.
      await this.#replicated(renewal).then((end) => this.#setEnd(end), ignore);
      if (this.isHeld) this.watch(holder);
    };
    const pause = Math.min(WATCH_PERIOD, this.length / 3, this.#until.left / 2);
    this.#cancelLook = later(pause, () => void look());
  }

  #setEnd(end: Deadline): void {
    if (!this.isHeld) return;
    this.#until = end;
    this.#awaitEnd();
  }

  #awaitEnd(): void {
    this.#cancelLapse();
    if (this.isHeld) this.#cancelLapse = later(this.#until.left, () => this.#awaitEnd());
    else this.loss.abort(new LockLostError(this.key));
  }

  /** The lock's end on every replica that could be promoted. It has passed if the lock is lost. */
  async #replicated(renewal?: number): Promise<Deadline> {
    const { sentinel, replicaWait } = this.link;
    const deadline = new Deadline(replicaWait);
    let trouble = "";
    for (let poll = 0; ; poll++) {
      const isLast = poll > 0 && deadline.hasPassed;
      const options = poll === 0 ? timed(renewal, "RENEW") : [];
      if (sentinel) {
        const view = poll >= LATE || isLast ? sentinel.view() : Promise.resolve("");
        const excuse = (error: unknown) => {
          trouble = `, and Sentinel cannot be asked: ${messageOf(error)}`;
          return "";
        };
        options.push("SENTINEL", await view.catch(excuse));
      }
      const asked = performance.now();
      const [left, missing] = await this.#ask(options);
      if (missing === 0 || replicaWait === 0) return new Deadline(left, asked);
      if (isLast) {
        throw this.#unavailable(
          `${missing} of the replicas that could be promoted lack it${trouble}`,
        );
      }
      const pause = PAUSES[poll] ?? PAUSES.at(-1);
      if (pause) await sleep(Math.min(pause, deadline.left));
    }
  }

  async #ask(options: string[] = []): Promise<[left: number, missing: number]> {
    const command: Command = ["GUARD.VERIFY", this.key, this.token, ...options];
    const [left, missing] = (await this.link.callAsHolder(command)) as unknown[];
    return [Number(left), Number(missing)];
  }

  #unavailable(why: string): UnavailableError {
    return new UnavailableError(`the lock ${JSON.stringify(this.key)} was given back: ${why}`);
  }
}
