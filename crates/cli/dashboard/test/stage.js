// Throwaway servers, `redis-guard serve` on them, and a browser. All end with their stage.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";

const PATIENCE_MS = 60000;
const SLOTS = 16384;
const { GUARD_CLI, GUARD_MODULE, REDIS_SERVER = "redis-server", CHROMIUM, PATH } = process.env;

/** @type {(what: string | RegExp, condition: () => unknown) => Promise<void>} */
export async function eventually(what, condition) {
  const deadline = Date.now() + PATIENCE_MS;
  while (!(await condition())) {
    if (Date.now() > deadline) throw new Error(`gave up waiting until ${what}`);
    await sleep(50);
  }
}

/** @type {<T>(count: number, make: (index: number) => T) => T[]} */
export const range = (count, make) => Array.from({ length: Math.round(count) }, (_, index) => make(index));

// Below the ports of outgoing connections, so that none takes a dead server's before it returns.
let lastPort = 10000 + Math.floor(Math.random() * 20000);

/** @returns {Promise<number>} */
export async function freePort() {
  const port = ++lastPort;
  const probe = createServer().listen(port, "127.0.0.1");
  const isFree = await once(probe, "listening").then(() => true, () => false);
  await new Promise((resolve) => probe.close(resolve));
  return isFree ? port : freePort();
}

/** @type {(args: unknown[]) => string} */
const packed = (args) => `*${args.length}\r\n${args.map((arg) => `$${Buffer.byteLength(String(arg))}\r\n${arg}\r\n`).join("")}`;

class Redis {
  /**
   * @param {Stage} stage
   * @param {number} port
   * @param {string[]} args
   */
  constructor(stage, port, args) {
    const own = ["--bind", "127.0.0.1", "--port", String(port), "--dir", mkdtempSync(join(stage.dir, "redis-")), "--save", ""];
    this.port = port;
    this.address = `127.0.0.1:${port}`;
    this.url = `redis://${this.address}`;
    this.start = async () => {
      this.process = await stage.start(REDIS_SERVER, [...own, "--loadmodule", GUARD_MODULE, ...args], /ready to accept/i);
    };
  }

  /**
   * Resolves to the raw replies.
   *
   * @param {unknown[][]} commands
   */
  async send(...commands) {
    const socket = connect(this.port, "127.0.0.1");
    socket.write([...commands, ["QUIT"]].map(packed).join(""));
    const replies = (await socket.toArray()).join("");
    if (/^-[A-Z]/m.test(replies)) throw new Error(replies);
    return replies;
  }

  /**
   * @param {string[]} args
   * @param {number[]} ids
   */
  load(args, ids) {
    execFileSync(GUARD_CLI, ["--url", this.url, "load", ...args], { input: ids.join("\n"), stdio: "pipe" });
  }
}

export class Stage {
  dir = mkdtempSync(join(tmpdir(), "guard-"));
  #cleanups = [() => rmSync(this.dir, { recursive: true })];
  #browser;

  /** @param {() => unknown} cleanup */
  defer(cleanup) {
    this.#cleanups.unshift(cleanup);
  }

  // Goes on after a failure: a process left running would keep the tests from ever ending.
  async close() {
    try {
      await this.#cleanups.shift()?.();
    } finally {
      if (this.#cleanups.length > 0) await this.close();
    }
  }

  /**
   * Resolves once a line of its output matches.
   *
   * @param {string} program
   * @param {string[]} args
   * @param {RegExp} ready
   * @param {import("node:child_process").SpawnOptions} options
   */
  async start(program, args, ready, options = {}) {
    const child = spawn(program, args, { cwd: this.dir, stdio: ["ignore", "pipe", "pipe"], ...options });
    const closed = once(child, "close");
    const stop = () => { child.kill(options.killSignal ?? "SIGKILL"); return closed; };
    this.defer(stop);
    const seen = [];
    const match = await new Promise((resolve, reject) => {
      for (const output of [child.stdout, child.stderr]) {
        createInterface(output).on("line", (line) => (ready.test(line) ? resolve(line.match(ready)[0]) : seen.push(line)));
      }
      closed.then(() => reject(new Error(`${program} did not start:\n${seen.join("\n")}`)), reject);
    });
    return { stop, match, signal: (name) => child.kill(name) };
  }

  /**
   * @param {object} policies
   * @param {string[]} args
   */
  async startRedis(policies, args = []) {
    const redis = new Redis(this, await freePort(), ["--guard.policies", JSON.stringify(policies), ...args]);
    await redis.start();
    return redis;
  }

  /**
   * Two primaries, and a replica of the first. It never gives a node up, so no role changes.
   *
   * @param {object} policies
   */
  async startCluster(policies) {
    const [nodes, buses] = [[], [await freePort(), await freePort(), await freePort()]];
    const settings = ["--cluster-enabled", "yes", "--cluster-node-timeout", "600000", "--repl-diskless-sync-delay", "0"];
    for (const bus of buses) nodes.push(await this.startRedis(policies, [...settings, "--cluster-port", String(bus)]));
    const [first, second, replica] = nodes;
    await first.send(["CLUSTER", "ADDSLOTSRANGE", 0, SLOTS / 2 - 1]);
    await second.send(["CLUSTER", "ADDSLOTSRANGE", SLOTS / 2, SLOTS - 1]);
    for (const [from, to] of [[0, 1], [0, 2], [1, 2]]) await nodes[from].send(["CLUSTER", "MEET", "127.0.0.1", nodes[to].port, buses[to]]);
    const allSay = (subcommand, pattern) => eventually(pattern, async () => (
      (await Promise.all(nodes.map((node) => node.send(["CLUSTER", subcommand])))).every((reply) => pattern.test(reply))
    ));
    await allSay("INFO", /cluster_state:ok/);
    await replica.send(["CLUSTER", "REPLICATE", (await first.send(["CLUSTER", "MYID"])).split("\r\n")[1]]);
    await allSay("NODES", /slave/);
    return nodes;
  }

  /**
   * @param {Redis} redis
   * @param {string} interval
   */
  async startServe(redis, interval) {
    const args = ["--url", redis.url, "serve", "--listen", "127.0.0.1:0", "--interval", interval];
    const serve = await this.start(GUARD_CLI, args, /http:\S+/);
    return { ...serve, url: serve.match };
  }

  /**
   * Returns a function that stops it.
   *
   * @param {() => Promise<unknown>} action
   */
  repeat(action) {
    let isRunning = true;
    const done = (async () => {
      while (isRunning) await Promise.all([action(), sleep(20)]);
    })();
    const stop = () => { isRunning = false; return done; };
    this.defer(stop);
    return stop;
  }

  /** @param {import("playwright-core").BrowserContextOptions} options */
  async newPage(options) {
    if (!this.#browser) {
      const onPath = PATH.split(delimiter).flatMap((dir) => ["chromium", "chromium-browser"].map((name) => join(dir, name)));
      const executablePath = CHROMIUM ?? onPath.find(existsSync);
      this.#browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
      this.defer(() => this.#browser.close());
    }
    const page = await this.#browser.newPage(options);
    page.setDefaultTimeout(PATIENCE_MS);
    return page;
  }
}
