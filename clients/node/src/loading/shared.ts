import type { Driver } from "../connection/driver.js";
import { Link } from "../connection/link.js";
import type { GuardOptions, Logger, Telemetry } from "../options.js";
import { Semaphore } from "../waiting.js";
import { Backlog } from "./backlog.js";
import { Barriers } from "./barriers.js";
import { Flights } from "./flights.js";
import { LocalCache } from "./local.js";
import { Nesting } from "./nesting.js";
import { Writer } from "./writer.js";

const toStandardError = (message: string) => console.error(`redis-guard: ${message}`);
const LOGGER: Logger = { info: toStandardError, warn: toStandardError, error: toStandardError };

/** What all the caches of one client share. */
export class Shared {
  readonly link: Link;
  readonly local: LocalCache | undefined;
  readonly telemetry: Telemetry | undefined;
  readonly flights = new Flights();
  readonly nesting = new Nesting();
  readonly backlog: Backlog;
  readonly writer: Writer;
  readonly barriers: Barriers;
  readonly outageTurns: Semaphore;
  readonly refreshTurns: Semaphore;
  /** Aborts when the client is closed. */
  readonly life = new AbortController();

  constructor(driver: Driver, options: GuardOptions) {
    const { timeout = 2000, waitingConnections = 32, logger = LOGGER } = options;
    const { confirmations = 10_000, confirmWait = 1000, confirmInterval = 1 } = options;
    const { replicaWait = 1000, sentinelLogin } = options;
    const { localCache, absentTtl = 1000, outageServing = 300_000 } = options;
    if (localCache) this.local = new LocalCache(driver, localCache, absentTtl, outageServing);
    this.link = new Link(
      driver,
      timeout,
      waitingConnections,
      logger,
      replicaWait,
      sentinelLogin,
      this.local,
    );
    this.telemetry = options.telemetry;
    this.backlog = new Backlog(options.pendingWrites ?? 10_000, logger);
    this.writer = new Writer(this.link, this.backlog, this.flights, this.local);
    this.barriers = new Barriers(this.link, confirmations, confirmWait, confirmInterval);
    this.outageTurns = new Semaphore(options.outageLoads ?? 16);
    this.refreshTurns = new Semaphore(options.backgroundRefreshes ?? 8);
  }
}
