// CLIENT TRACKING, on two connections of our own to each primary: one reads, and the other hears
// of changes. The application's is left as it is, and ioredis drops RESP3's invalidations.

import { setImmediate } from "node:timers/promises";
import type { Logger } from "../options.js";
import { briefly, Deadline, ignore, later } from "../waiting.js";
import type { Command, Driver, NodeName } from "./driver.js";
import { codeOf, failureOf, isUnavailable, messageOf } from "./failures.js";
import { Line } from "./line.js";

const CHANNEL = "__redis__:invalidate";
const HEARTBEAT = 1000;
const AFTER_FAILURE = 1000;
const AFTER_REFUSAL = 60_000;

export interface Invalidations {
  invalidate(key: string): void;
  clear(): void;
}

/** One unbroken span of tracking on one primary. */
export interface Watch {
  readonly node: NodeName;
  /** By `performance.now()`. Each answered heartbeat moves it on, and a loss brings it forward. */
  trustedUntil: number;
}

/** Learns which watch covers a read's reply, if any does. */
export interface Tracked {
  watch?: Watch;
}

export class Tracking {
  readonly #trackers = new Map<NodeName, Tracker>();
  #hasWarned = false;

  constructor(
    readonly driver: Driver,
    readonly timeout: number,
    private readonly logger: Logger,
    readonly invalidations: Invalidations,
  ) {}

  /** While there is no tracking, the read goes on the application's connection. */
  send(node: NodeName, command: Command, tracked: Tracked, isText?: boolean): Promise<unknown> {
    const tracker = this.#trackerOf(node);
    const send = () => {
      if (!tracker.isLive) return this.driver.send(node, command, isText);
      tracked.watch = tracker;
      return tracker.reader.sendNow(command, isText).catch((error: unknown) => {
        if (codeOf(error) !== "") throw error;
        tracked.watch = undefined;
        return this.driver.send(node, command, isText);
      });
    };
    return tracker.starting?.then(send) ?? send();
  }

  /** Resolves once the invalidations that this node has sent so far have been heard. */
  catchUp(node: NodeName): Promise<unknown> | undefined {
    return this.#trackers.get(node)?.catchUp();
  }

  /** For one node, or for all. */
  end(node?: NodeName): void {
    this.#trackers.forEach((it) => (node === undefined || it.node === node) && it.end());
  }

  /** Gives the time until the next try. */
  report(error: unknown): number {
    if (isUnavailable(failureOf(["CLIENT"], error))) return AFTER_FAILURE;
    if (!this.#hasWarned) {
      this.logger.warn(`tracking was refused, so there are no local hits: ${messageOf(error)}`);
    }
    this.#hasWarned = true;
    return AFTER_REFUSAL;
  }

  #trackerOf(node: NodeName): Tracker {
    const known = this.#trackers.get(node);
    if (known && !known.retry?.hasPassed) return known;
    const tracker = new Tracker(this, node);
    this.#trackers.set(node, tracker);
    // Whatever was kept before may have changed unseen.
    if (known) tracker.onStart = () => this.invalidations.clear();
    return tracker;
  }
}

class Tracker implements Watch {
  trustedUntil = -Infinity;
  isLive = false;
  /** Set when it ends: the time at which another may be tried. */
  retry?: Deadline;
  /** The first reads wait for this, though not so long that Redis would seem to be down. */
  starting?: Promise<unknown>;
  onStart?: () => void;
  readonly reader: Line;
  readonly #listener: Line;
  #nextPing?: Promise<unknown>;

  constructor(
    private readonly owner: Tracking,
    readonly node: NodeName,
  ) {
    const { driver, timeout } = owner;
    const open = () => new Line(driver.socketTo(node, true), timeout, () => this.end());
    [this.reader, this.#listener] = [open(), open()];
    const started = this.#start().catch((error) => {
      this.end();
      this.retry = new Deadline(owner.report(error));
    });
    this.starting = briefly(started, timeout / 4).then(() => (this.starting = undefined));
  }

  /** A batch shares one PING. */
  catchUp(): Promise<unknown> | undefined {
    if (!this.isLive) return undefined;
    return (this.#nextPing ??= setImmediate().then(() => {
      this.#nextPing = undefined;
      return this.#listener.call(["PING"]).catch(ignore);
    }));
  }

  end(): void {
    if (this.retry) return;
    this.retry = new Deadline(0);
    this.isLive = false;
    this.trustedUntil = Math.min(this.trustedUntil, performance.now());
    this.reader.close();
    this.#listener.close();
  }

  async #start(): Promise<void> {
    const { driver, invalidations } = this.owner;
    if (driver.sentinel) await this.#requireOneServer();
    const id = await this.#listener.call(["CLIENT", "ID"]);
    await this.#listener.subscribe(CHANNEL, (keys) => {
      if (Array.isArray(keys)) keys.forEach((key) => invalidations.invalidate(String(key)));
      else invalidations.clear();
    });
    await this.reader.call(["CLIENT", "TRACKING", "ON", "REDIRECT", String(id)]);
    await this.#beat();
    this.onStart?.();
    this.isLive = !this.retry;
  }

  /** Each connection asks a Sentinel for itself, and in a failover they may be told differently. */
  async #requireOneServer(): Promise<void> {
    const ask: Command = ["CLIENT", "INFO"];
    const own = [this.reader, this.#listener].map((line) => line.call(ask));
    const replies = await Promise.all([this.owner.driver.send(this.node, ask), ...own]);
    const addresses = new Set(replies.map((reply) => / laddr=(\S+)/.exec(String(reply))?.[1]));
    if (addresses.size > 1) throw new Error("the primary is changing");
  }

  /** The reply comes after every invalidation that the server had sent by then. */
  async #beat(): Promise<void> {
    const { driver, timeout } = this.owner;
    if (!driver.isReady() || !driver.nodes().includes(this.node)) throw new Error("it is gone");
    const sent = performance.now();
    const ping = (line: Line) =>
      line.call(["PING"]).catch((error: unknown) => {
        // A server that refuses writes refuses PING too, and goes on tracking.
        if (codeOf(error) === "") throw error;
      });
    await Promise.all([ping(this.reader), ping(this.#listener)]);
    if (this.retry) return;
    this.trustedUntil = sent + HEARTBEAT + timeout;
    later(sent + HEARTBEAT - performance.now(), () => void this.#beat().catch(() => this.end()));
  }
}
