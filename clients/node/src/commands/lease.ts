import { randomBytes } from "node:crypto";
import type { Command } from "../connection/driver.js";
import type { Link } from "../connection/link.js";
import { Deadline, ignore, later } from "../waiting.js";
import { duration, timed } from "./table.js";

/** A token of the caller's own makes a retry safe, and frees what was granted unseen. */
export function randomToken(): string {
  return randomBytes(16).toString("hex");
}

/** A lease or a lock that this process holds. */
export class Lease {
  /** Hears when a renewal is refused, or none has succeeded for a whole length. */
  onLost = ignore;
  #isOwed = true;
  #heldUntil = new Deadline(0);
  #cancelRenewal = ignore;
  #cancelLapse = ignore;

  constructor(
    private readonly link: Link,
    readonly key: string,
    readonly token: string | Buffer,
    private readonly length: number,
    /** No renewal takes a lease further than this past its grant. */
    private readonly limit?: number,
  ) {}

  get isHeld(): boolean {
    return this.#isOwed && !this.#heldUntil.hasPassed;
  }

  /** Renews it every third of its length. A grant of unknown age is renewed at once. */
  keepAlive(isJustGranted = true): void {
    this.#holdUntil(new Deadline(this.length));
    this.#cancelRenewal = later(isJustGranted ? this.length / 3 : 0, () => void this.#renew());
  }

  /** False if the token no longer held. */
  async release(...options: string[]): Promise<boolean> {
    this.forget();
    return Number(await this.link.call(this.#unlock(...options))) === 1;
  }

  /** Gives it back, unless it has been spent or given back already. */
  drop(): void {
    if (this.#isOwed) this.link.sendAndForget(this.#unlock());
    this.forget();
  }

  /** For a token that was spent, or never granted. */
  forget(): void {
    this.#isOwed = false;
    this.#cancelRenewal();
    this.#cancelLapse();
  }

  #unlock(...options: string[]): Command {
    return ["GUARD.UNLOCK", this.key, this.token, ...options];
  }

  #holdUntil(end: Deadline): void {
    this.#heldUntil = end;
    this.#cancelLapse();
    this.#cancelLapse = later(end.left, () => this.onLost());
  }

  async #renew(): Promise<void> {
    const { length, limit } = this;
    const extended = new Deadline(length);
    const renew: Command = ["GUARD.RENEW", this.key, this.token, duration(length)];
    renew.push(...timed(limit, "LIMIT"));
    // A renewal that fails is not final: the next may arrive in time.
    const reply = await this.link.call(renew).catch(ignore);
    if (!this.#isOwed || this.link.isClosed) return;
    if (reply !== undefined) {
      if (Number(reply) === 0) return this.#holdUntil(new Deadline(0));
      this.#holdUntil(extended);
    }
    this.#cancelRenewal = later(length / 3, () => void this.#renew());
  }
}
