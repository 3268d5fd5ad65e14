// Which primaries are down. Commands for those fail at once, and never wait in an offline queue.

import type { Logger } from "../options.js";
import { Bell, briefly } from "../waiting.js";
import type { Driver, NodeName } from "./driver.js";
import { codeOf, isWriteRefusal } from "./failures.js";

const FIRST_PAUSE = 10;
const LONGEST_PAUSE = 1000;

export class Health {
  /** Rings when a connection is made, and when a node is back. */
  readonly bell = new Bell();
  readonly down = new Set<NodeName>();
  #hasLoggedOutage = false;
  #isStopped = false;
  #refresh?: Promise<unknown>;

  constructor(
    private readonly driver: Driver,
    private readonly timeout: number,
    private readonly logger: Logger,
    private readonly onBack: () => void,
  ) {}

  get isInOutage(): boolean {
    const { driver, down } = this;
    return !driver.isReady() || (down.size > 0 && driver.nodes().every((it) => down.has(it)));
  }

  markDown(node: NodeName, cause: string): void {
    if (this.down.has(node) || this.#isOver()) return;
    this.down.add(node);
    if (!this.#hasLoggedOutage && this.isInOutage) {
      this.#hasLoggedOutage = true;
      this.logger.warn(`an outage of Redis has begun: ${cause}`);
    }
    void this.#watch(node);
  }

  /** Has the client read a cluster's slots again, once at a time. */
  refresh(): Promise<unknown> | undefined {
    const work = this.#refresh ? undefined : this.driver.refresh?.();
    if (work) this.#refresh = this.#briefly(work).then(() => (this.#refresh = undefined));
    return this.#refresh;
  }

  stop(): void {
    this.#isStopped = true;
    this.bell.ring();
  }

  #isOver(): boolean {
    return this.#isStopped || this.driver.isClosed();
  }

  async #watch(node: NodeName): Promise<void> {
    const { driver } = this;
    // A silent server is sent one PING, not a growing queue of them.
    let ping: Promise<boolean> | undefined;
    for (let pause = FIRST_PAUSE; !this.#isOver(); pause = Math.min(2 * pause, LONGEST_PAUSE)) {
      ping ??= this.#ping(node).finally(() => (ping = undefined));
      if (await this.#briefly(ping)) break;
      if (driver.refresh && driver.isReady()) {
        await this.refresh();
        if (!driver.nodes().includes(node)) break;
      }
      await this.bell.sleep(pause);
    }
    this.down.delete(node);
    this.onBack();
    this.bell.ring();
    if (this.#hasLoggedOutage && !this.isInOutage) {
      this.#hasLoggedOutage = false;
      this.logger.info("the outage of Redis has ended");
    }
  }

  /** A server that is loading its data is still down. One that refuses writes is not. */
  #ping(node: NodeName): Promise<boolean> {
    return this.driver.send(node, ["PING"]).then(
      () => this.driver.isReady(),
      (error) => isWriteRefusal(error) || codeOf(error) === "NOPERM",
    );
  }

  #briefly<T>(work: Promise<T>): Promise<T | void> {
    return briefly(work, Math.min(this.timeout, LONGEST_PAUSE));
  }
}
