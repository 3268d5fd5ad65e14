// The way to Redis: the application's connection for all that never blocks, and lines of our own.

import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "../options.js";
import { Deadline, ignore } from "../waiting.js";
import { Call, Calls } from "./calls.js";
import { addressOf, type Command, type Driver, type Login, type NodeName } from "./driver.js";
import { codeOf, failureOf, isUnavailable, messageOf } from "./failures.js";
import { Health } from "./health.js";
import type { Line } from "./line.js";
import { Lines } from "./lines.js";
import { SentinelView } from "./sentinel-view.js";
import { slotOf } from "./slots.js";
import { type Invalidations, type Tracked, Tracking } from "./tracking.js";
import { Versions } from "./version.js";

const MOST_REDIRECTIONS = 5;

export interface CallOptions {
  /** Where to send a command that has no key. */
  node?: NodeName;
  /** On a connection of our own, which reaches any primary and never sends a command twice. */
  isOnOwnLine?: boolean;
  /** The redirections that have led to `node`: MOVED or ASK, the latest first. */
  hops?: string[];
  /** The reply may have strings in place of Buffers. */
  isText?: boolean;
  /** For a read whose reply may be kept in the local cache. */
  tracked?: Tracked;
  /** Sent even to a node that is thought to be down. */
  isLastWord?: boolean;
  /** Gets a reply that came after the call was given up, and so may carry a lease. */
  onLate?: (reply: unknown, command: Command) => void;
}

export class Link {
  readonly health: Health;
  readonly lines: Lines;
  readonly sentinel: SentinelView | undefined;
  isClosed = false;
  readonly #calls: Calls;
  readonly tracking: Tracking | undefined;
  readonly #versions = new Versions();
  readonly #unwatch: () => void;
  /** Until the first connection is made or fails, calls wait for it. */
  #hasStarted: boolean;
  #start?: Promise<void>;
  #hasWarnedOfClient = false;

  constructor(
    readonly driver: Driver,
    readonly timeout: number,
    waitingConnections: number,
    readonly logger: Logger,
    readonly replicaWait: number,
    sentinelLogin: Login = {},
    local?: Invalidations,
  ) {
    const { sentinel } = driver;
    this.sentinel = sentinel && new SentinelView(sentinel, sentinelLogin, timeout);
    this.health = new Health(driver, timeout, logger, () => local?.clear());
    this.tracking = local && new Tracking(driver, timeout, logger, local);
    this.lines = new Lines(driver, timeout, waitingConnections);
    this.#calls = new Calls(timeout, (call) => this.#giveUp(call, `no reply in ${timeout} ms`));
    this.#hasStarted = driver.isReady();
    this.#unwatch = driver.watch({
      lost: (node) => this.#lose(node),
      connected: () => this.health.bell.ring(),
    });
  }

  canShareCommand(key: string, other: string): boolean {
    return !this.driver.isCluster || slotOf(key) === slotOf(other);
  }

  /** The command's first argument is its key. */
  call(command: Command, options?: CallOptions): Promise<unknown> {
    const { driver, health } = this;
    if (this.isClosed || !driver.isReady()) return this.#callUnready(command, options);
    const node = options?.node ?? driver.nodeOf(command[1] as string);
    if (health.down.size > 0 && health.down.has(node) && !options?.isLastWord) {
      return Promise.reject(failureOf(command, new Error("it has yet to answer again")));
    }
    if (this.#versions.passed.has(node) || options?.isLastWord) {
      return this.#send(node, command, options);
    }
    const hello = () => this.#send(node, ["HELLO"], { isOnOwnLine: options?.isOnOwnLine });
    return this.#versions.check(node, hello).then(() => this.call(command, options));
  }

  /** As `call`, for a command that may block for `wait`, on its key's own line. */
  async callApart(command: Command, wait: number): Promise<unknown> {
    const { driver, health, lines } = this;
    const key = command[1] as string;
    if (!this.#hasStarted && !driver.isReady())
      await (this.#start ??= this.#awaitFirstConnection());
    if (!driver.isReady()) throw failureOf(command, new Error("the client is not connected"));
    return this.#callOnLine(command, wait, (node) => {
      if (health.down.has(node)) throw new Error("it is down");
      return lines.apart(key, node);
    });
  }

  /** For a held lock, which must not depend on what the application does with its connection. */
  async callAsHolder(command: Command): Promise<unknown> {
    try {
      return await this.#callOnLine(command, 0, (node) => this.lines.toPrimary(node));
    } catch (error) {
      if (!isUnavailable(error) || !["", "ERR"].includes(codeOf(error))) throw error;
      // At `maxclients`, say, the application's connection still works.
      const reply = await this.call(command);
      if (command[0] === "GUARD.UNLOCK" && Number(reply) === 0) throw error;
      return reply;
    }
  }

  /** For giving back what would lapse by itself anyway, such as a silent server's late grant. */
  sendAndForget(command: Command): void {
    this.call(command, { isLastWord: true }).catch(ignore);
  }

  close(): void {
    this.isClosed = true;
    this.#unwatch();
    this.health.stop();
    this.lines.closeAll();
    this.tracking?.end();
    this.sentinel?.close();
  }

  async #callOnLine(command: Command, wait: number, lineTo: (node: NodeName) => Line) {
    let [node, code] = [this.driver.nodeOf(command[1] as string), ""];
    for (let hops = 0; ; hops++) {
      try {
        if (this.isClosed) throw new Error("the Guard is closed");
        const line = lineTo(node);
        if (code === "ASK") line.call(["ASKING"]).catch(ignore);
        return await line.call(command, wait);
      } catch (error) {
        const target = this.#redirection(error, node, hops);
        if (target === undefined) throw failureOf(command, error, this.driver.isCluster);
        [node, code] = [target, codeOf(error)];
      }
    }
  }

  #send(node: NodeName, command: Command, options?: CallOptions): Promise<unknown> {
    return new Promise((resolve, reject) => {
      const call = new Call(command, node, resolve, reject);
      this.#calls.add(call);
      let sent;
      if (options?.tracked) options.tracked.watch = undefined;
      if (options?.isOnOwnLine) {
        const line = this.lines.toPrimary(node);
        if (options.hops?.[0] === "ASK") line.call(["ASKING"], Infinity).catch(ignore);
        // Our own timer ends it, which allows for a stalled event loop.
        sent = line.call(command, Infinity);
      } else if (options?.tracked && this.tracking) {
        sent = this.tracking.send(node, command, options.tracked, options.isText);
      } else {
        sent = this.driver.send(node, command, options?.isText);
      }
      sent.then(
        (reply) => (this.#calls.remove(call) ? resolve(reply) : options?.onLate?.(reply, command)),
        (error) => this.#calls.remove(call) && this.#fail(call, error, options),
      );
    });
  }

  #fail(call: Call, error: unknown, options: CallOptions = {}): void {
    const { driver } = this;
    const { isOnOwnLine, hops = [] } = options;
    const code = codeOf(error);
    const node = this.#redirection(error, call.node, hops.length);
    if (node !== undefined) {
      // The clients would follow it too, but ioredis repeats what it has sent if a connection drops.
      const hop = { node, isOnOwnLine: true, hops: [code, ...hops] };
      return call.resolve(this.call(call.command, { ...options, ...hop }));
    }
    // It may be an older module, behind a connection that the client has replaced without a word.
    if (messageOf(error).startsWith("ERR unknown")) this.#versions.passed.delete(call.node);
    // The failure of our own connection proves no outage, so the application's is tried.
    if (code === "" && isOnOwnLine) this.#send(call.node, ["PING"]).catch(ignore);
    else if (code === "") this.#markDown(call.node, messageOf(error));
    call.reject(failureOf(call.command, error, driver.isCluster));
  }

  /** The node that a MOVED or an ASK names, if it is to be followed. */
  #redirection(error: unknown, from: NodeName, hops: number): NodeName | undefined {
    const code = codeOf(error);
    const isRedirected = (code === "MOVED" || code === "ASK") && this.driver.isCluster;
    if (!isRedirected || hops >= MOST_REDIRECTIONS) return undefined;
    if (code === "MOVED") void this.health.refresh();
    const { host, port } = addressOf(messageOf(error).split(" ")[2] ?? "");
    const named = `${host || addressOf(from).host}:${port}`;
    return this.driver.nameOf?.(named) ?? named;
  }

  #markDown(node: NodeName, cause: string): void {
    this.#versions.passed.delete(node);
    this.tracking?.end(node);
    this.health.markDown(node, cause);
  }

  async #callUnready(command: Command, options?: CallOptions): Promise<unknown> {
    const { driver } = this;
    if (this.isClosed) throw failureOf(command, new Error("the Guard is closed"));
    if (driver.isClosed()) {
      const cause = "the client is closed, or has not been connected";
      if (!this.#hasWarnedOfClient) this.logger.warn(`Redis is not being used: ${cause}`);
      this.#hasWarnedOfClient = true;
      throw failureOf(command, new Error(cause));
    }
    if (!this.#hasStarted) {
      await (this.#start ??= this.#awaitFirstConnection());
      return this.call(command, options);
    }
    const cause = "the client is not connected";
    this.#markDown(driver.nodeOf(String(command[1])), cause);
    throw failureOf(command, new Error(cause));
  }

  async #awaitFirstConnection(): Promise<void> {
    const { driver } = this;
    driver.wake?.();
    // The clients have no one event for this, and some none for a failure.
    const deadline = new Deadline(this.timeout);
    while (!(this.#hasStarted || driver.isReady() || driver.isClosed() || deadline.hasPassed)) {
      await sleep(2);
    }
    this.#hasStarted = true;
  }

  #giveUp(call: Call, cause: string): void {
    this.#markDown(call.node, cause);
    this.lines.closePrimary(call.node);
    call.reject(failureOf(call.command, new Error(cause)));
  }

  #lose(node?: NodeName): void {
    const cause = "the connection was lost";
    if (!this.driver.isClosed()) this.#hasStarted = true;
    // They may lead to a primary that has been deposed.
    this.lines.closeAll(node);
    this.tracking?.end(node);
    for (const lost of node === undefined ? this.driver.nodes() : [node]) {
      this.#markDown(lost, cause);
    }
    // The client would hold these until it reconnects.
    for (const call of this.#calls.take(node)) this.#giveUp(call, cause);
  }
}
