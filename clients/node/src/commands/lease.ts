import { randomBytes } from "node:crypto";
import type { Command } from "../connection/driver.js";
import type { Link } from "../connection/link.js";
import { ignore, later } from "../waiting.js";
import { duration, timed } from "./table.js";

/** A token of the caller's own makes a retry safe, and frees what was granted unseen. */
export function randomToken(): string {
  return randomBytes(16).toString("hex");
}

/** A lease that this process holds. */
export class Lease {
  #isOwed = true;
  #cancelRenewal = ignore;

  constructor(
    private readonly link: Link,
    readonly key: string,
    readonly token: string | Buffer,
    private readonly length: number,
    /** No renewal takes a lease further than this past its grant. */
    private readonly limit?: number,
  ) {}

  /** Renews it every third of its length. */
  keepAlive(): void {
    this.#cancelRenewal = later(this.length / 3, () => void this.#renew());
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
  }

  #unlock(...options: string[]): Command {
    return ["GUARD.UNLOCK", this.key, this.token, ...options];
  }

  async #renew(): Promise<void> {
    const { length, limit } = this;
    const renew: Command = ["GUARD.RENEW", this.key, this.token, duration(length)];
    renew.push(...timed(limit, "LIMIT"));
    // A renewal that fails is not final: the next may arrive in time.
    const reply = await this.link.call(renew).catch(ignore);
    if (this.#isOwed && !this.link.isClosed && Number(reply) !== 0) this.keepAlive();
  }
}
