// A throwaway Redis with the module, and `redis-guard serve` on it.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";

const PATIENCE_MS = 60000;
const { GUARD_CLI, GUARD_MODULE, REDIS_SERVER = "redis-server", CHROMIUM, PATH } = process.env;

export async function eventually(what, condition) {
  const deadline = Date.now() + PATIENCE_MS;
  while (!(await condition())) {
    if (Date.now() > deadline) throw new Error(`gave up waiting until ${what}`);
    await sleep(50);
  }
}

const packed = (args) => `*${args.length}\r\n${args.map((arg) => `$${Buffer.byteLength(arg)}\r\n${arg}\r\n`).join("")}`;

export class Stage {
  dir = mkdtempSync(join(tmpdir(), "guard-"));
  socket = join(this.dir, "redis.sock");
  url = `unix://${this.socket}`;
  #cleanups = [() => rmSync(this.dir, { recursive: true })];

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

  // Resolves once a line of its output matches.
  async #start(program, args, ready) {
    const child = spawn(program, args, { cwd: this.dir, stdio: ["ignore", "pipe", "inherit"] });
    const exited = once(child, "exit");
    const stop = () => { child.kill("SIGKILL"); return exited; };
    this.defer(stop);
    const seen = [];
    for await (const line of createInterface(child.stdout)) {
      seen.push(line);
      if (!ready.test(line)) continue;
      setImmediate(() => child.stdout.resume());
      return { stop, match: line.match(ready)[0] };
    }
    throw new Error(`${program} did not start:\n${seen.join("\n")}`);
  }

  async startRedis(policies) {
    const args = ["--port", "0", "--unixsocket", this.socket, "--save", "", "--loadmodule", GUARD_MODULE];
    this.redis = await this.#start(REDIS_SERVER, [...args, "--guard.policies", JSON.stringify(policies)], /ready to accept/i);
  }

  async startServe(interval) {
    const args = ["--url", this.url, "serve", "--listen", "127.0.0.1:0", "--interval", interval];
    this.serve = await this.#start(GUARD_CLI, args, /http:\S+/);
    return this.serve.match;
  }

  load(args, ids) {
    execFileSync(GUARD_CLI, ["--url", this.url, "load", ...args], { input: ids.join("\n"), stdio: "pipe" });
  }

  // Resolves to the raw replies.
  async send(...commands) {
    const socket = connect(this.socket);
    socket.write([...commands, ["QUIT"]].map(packed).join(""));
    const replies = (await socket.toArray()).join("");
    if (/^-[A-Z]/m.test(replies)) throw new Error(replies);
    return replies;
  }

  // Returns a function that stops it.
  repeat(action) {
    let isRunning = true;
    const done = (async () => {
      while (isRunning) await Promise.all([action(), sleep(20)]);
    })();
    const stop = () => { isRunning = false; return done; };
    this.defer(stop);
    return stop;
  }

  async newPage(viewport) {
    const onPath = PATH.split(delimiter).flatMap((dir) => ["chromium", "chromium-browser"].map((name) => join(dir, name)));
    const executablePath = CHROMIUM ?? onPath.find(existsSync);
    const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
    this.defer(() => browser.close());
    const page = await browser.newPage({ viewport });
    page.setDefaultTimeout(PATIENCE_MS);
    return page;
  }
}
