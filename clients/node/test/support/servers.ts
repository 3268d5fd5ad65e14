// Real servers on free loopback ports.

import { type ChildProcess, spawn } from "node:child_process";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { Redis, type RedisOptions } from "ioredis";
import { eventually } from "./eventually.js";

export const HOST = "127.0.0.1";
export const SERVICE = "orders";
export type Topology = "single" | "sentinel" | "cluster";

const running = new Set<ChildProcess>();
process.on("exit", () => running.forEach((child) => child.kill("SIGKILL")));

/**
 * Below the range of outgoing connections, so that it is still free for a restart. A UDP socket
 * with the same number claims it against other test processes.
 */
export async function freePort(): Promise<number> {
  for (;;) {
    const port = 10_000 + Math.floor(Math.random() * 20_000);
    const claim = createSocket("udp4").bind(port, HOST).unref();
    if (!(await once(claim, "listening").catch(() => null))) {
      claim.close();
      continue;
    }
    const probe = createServer().listen(port, HOST);
    if (await once(probe, "listening").catch(() => null)) {
      await once(probe.close(), "close");
      return port;
    }
  }
}

export function modulePath(path = process.env.GUARD_MODULE): string {
  if (!path) throw new Error("set GUARD_MODULE to the module's library");
  return resolve(path);
}

export class Server {
  readonly dir = mkdtempSync(join(tmpdir(), "guard-node-"));
  #child?: ChildProcess;
  #admin?: Redis;

  private constructor(
    readonly port: number,
    private readonly flags: string[],
    private readonly adminOptions: RedisOptions,
  ) {}

  static async start(config: string[], flags: string[] = [], admin: RedisOptions = {}) {
    const server = new Server(await freePort(), flags, admin);
    const lines = [`port ${server.port}`, `bind ${HOST}`, `dir ${server.dir}`, ...config];
    writeFileSync(join(server.dir, "server.conf"), lines.join("\n"));
    await server.restart();
    return server;
  }

  static guarded(config: string[] = [], module = modulePath(), admin?: RedisOptions) {
    const usual = ['save ""', "repl-diskless-sync-delay 0", `loadmodule ${module}`];
    return Server.start([...usual, ...config], [], admin);
  }

  async restart(): Promise<void> {
    const program = process.env.REDIS_SERVER || "redis-server";
    const child = (this.#child = spawn(program, [join(this.dir, "server.conf"), ...this.flags]));
    running.add(child);
    child.on("exit", () => running.delete(child));
    await new Promise<void>((ready, failed) => {
      let log = "";
      const hear = (text: Buffer) =>
        /Ready to accept|\+monitor/.test((log += String(text))) && ready();
      child.stdout.on("data", hear);
      child.stderr.on("data", hear);
      child.on("error", failed).on("exit", () => failed(new Error(log)));
    });
  }

  /** Restarts it with another build of the module. */
  async replace(module: string): Promise<void> {
    await this.kill();
    const file = join(this.dir, "server.conf");
    writeFileSync(
      file,
      readFileSync(file, "utf8").replace(/^loadmodule .*/m, `loadmodule ${module}`),
    );
    await this.restart();
  }

  /** On one connection that is kept, since `maxclients` may allow no other. */
  call(line: string): Promise<unknown> {
    if (!this.#admin || this.#admin.status === "end") {
      const options = { protocol: 2, retryStrategy: null, enableReadyCheck: false } as const;
      this.#admin = new Redis(this.port, HOST, {
        ...options,
        disconnectTimeout: 0,
        ...this.adminOptions,
      } as typeof options);
      this.#admin.on("error", () => {});
    }
    const [name = "", ...words] = line.split(" ");
    return this.#admin.call(name, ...words);
  }

  async info(field: string): Promise<string | undefined> {
    const lines = String(await this.call("INFO all"))
      .toLowerCase()
      .split("\r\n");
    return lines.find((line) => line.startsWith(`${field}:`))?.slice(field.length + 1);
  }

  signal(name: "SIGSTOP" | "SIGCONT"): void {
    this.#child?.kill(name);
  }

  async kill(): Promise<void> {
    this.#admin?.disconnect();
    this.#admin = undefined;
    const child = this.#child;
    if (child && running.has(child) && child.kill("SIGKILL")) await once(child, "exit");
  }

  async stop(): Promise<void> {
    await this.kill();
    rmSync(this.dir, { recursive: true, force: true });
  }
}

/** The servers of one topology. */
export class Servers {
  readonly spares: Server[] = [];
  sentinel?: Server;

  private constructor(
    readonly topology: Topology,
    readonly primaries: Server[],
  ) {}

  static async start(topology: Topology): Promise<Servers> {
    const servers = new Servers(topology, []);
    if (topology === "cluster") {
      await servers.#startCluster();
    } else {
      servers.primaries.push(await Server.guarded());
      if (topology === "sentinel") await servers.#startSentinel();
    }
    return servers;
  }

  get first(): Server {
    return this.primaries[0]!;
  }

  each(line: string): Promise<unknown[]> {
    return Promise.all(this.primaries.map((server) => server.call(line)));
  }

  /** On the primary that does not answer MOVED. */
  async call(line: string): Promise<unknown> {
    for (const server of this.primaries) {
      try {
        return await server.call(line);
      } catch (error) {
        if (!(error as Error).message.startsWith("MOVED")) throw error;
      }
    }
    throw new Error(`no primary takes ${line}`);
  }

  async info(field: string): Promise<number> {
    const values = await Promise.all(this.primaries.map((server) => server.info(field)));
    return values.reduce((sum, value) => sum + Number(value), 0);
  }

  async sent(command: string): Promise<number> {
    const lines = await Promise.all(this.primaries.map((it) => it.info(`cmdstat_${command}`)));
    const count = (line = "", name: string) =>
      Number(RegExp(`\\b${name}=(\\d+)`).exec(line)?.[1] ?? 0);
    return lines.reduce((sum, line) => sum + count(line, "calls") - count(line, "failed_calls"), 0);
  }

  async kill(): Promise<void> {
    // The replica goes first, so that Sentinel cannot promote it.
    for (const server of [...this.spares, ...this.primaries]) await server.kill();
  }

  async restart(): Promise<void> {
    for (const server of [...this.primaries, ...this.spares]) await server.restart();
    if (this.topology === "cluster") await this.#awaitCluster();
  }

  /** Begins to move a key's slot to the other primary, and migrates that key alone. */
  async startMoving(key: string): Promise<void> {
    const { slot, source, target, migrate } = await this.#route(key);
    await target.call(`CLUSTER SETSLOT ${slot} IMPORTING ${await idOf(source)}`);
    await source.call(`CLUSTER SETSLOT ${slot} MIGRATING ${await idOf(target)}`);
    await migrate(key);
  }

  async finishMoving(key: string): Promise<void> {
    const { slot, source, target, migrate } = await this.#route(key);
    const others = (await source.call(`CLUSTER GETKEYSINSLOT ${slot} 1000`)) as string[];
    for (const other of others) await migrate(other);
    const id = await idOf(target);
    for (const node of [target, source]) await node.call(`CLUSTER SETSLOT ${slot} NODE ${id}`);
  }

  async failover(): Promise<void> {
    const [old, next, sentinel] = [this.first, this.spares[0]!, this.sentinel!];
    const offset = Number(await old.info("master_repl_offset"));
    await eventually(
      "the replica catches up",
      async () => Number(await next.info("slave_repl_offset")) >= offset,
    );
    await eventually("the failover starts", () => sentinel.call(`SENTINEL FAILOVER ${SERVICE}`));
    [this.primaries[0], this.spares[0]] = [next, old];
    await eventually("the replica is named", async () => {
      const address = await sentinel.call(`SENTINEL GET-MASTER-ADDR-BY-NAME ${SERVICE}`);
      return String(address) === `${HOST},${next.port}`;
    });
    // Sentinel cuts every connection as it promotes.
    await eventually("the new primary answers", () => next.call("PING"));
  }

  /** A primary with no slots, or the replica of one. */
  async addNode(replicaOf?: Server): Promise<Server> {
    const { server, bus } = await this.#clusterNode();
    this.spares.push(server);
    await this.each(`CLUSTER MEET ${HOST} ${server.port} ${bus}`);
    await this.#awaitCluster();
    if (replicaOf) {
      const id = String(await server.call("CLUSTER MYID"));
      await server.call(`CLUSTER REPLICATE ${String(await replicaOf.call("CLUSTER MYID"))}`);
      await eventually("the replica is linked, and known", async () => {
        const isKnown = (await this.each("CLUSTER NODES")).every((it) =>
          RegExp(`${id} \\S+ slave`).test(String(it)),
        );
        return isKnown && (await server.info("master_link_status")) === "up";
      });
    }
    return server;
  }

  async stop(): Promise<void> {
    await this.sentinel?.stop();
    await Promise.all([...this.primaries, ...this.spares].map((server) => server.stop()));
  }

  /** The source is the primary that had the key's slot at first. */
  async #route(key: string) {
    const slot = Number(await this.first.call(`CLUSTER KEYSLOT ${key}`));
    const half = slot < 8192 ? 0 : 1;
    const [source, target] = [this.primaries[half]!, this.primaries[1 - half]!];
    const migrate = (it: string) => source.call(`MIGRATE ${HOST} ${target.port} ${it} 0 60000`);
    return { slot, source, target, migrate };
  }

  async #clusterNode(): Promise<{ server: Server; bus: number }> {
    const bus = await freePort();
    const config = ["cluster-enabled yes", `cluster-port ${bus}`, "cluster-node-timeout 60000"];
    return { server: await Server.guarded(config), bus };
  }

  async #startCluster(): Promise<void> {
    const nodes = await Promise.all([this.#clusterNode(), this.#clusterNode()]);
    for (const [at, { server }] of nodes.entries()) {
      this.primaries.push(server);
      await server.call(`CLUSTER ADDSLOTSRANGE ${at * 8192} ${at * 8192 + 8191}`);
      await server.call(`CLUSTER SET-CONFIG-EPOCH ${at + 1}`);
    }
    await this.first.call(`CLUSTER MEET ${HOST} ${nodes[1].server.port} ${nodes[1].bus}`);
    await this.#awaitCluster();
  }

  #awaitCluster(): Promise<void> {
    const all = [...this.primaries, ...this.spares];
    const isUp = async (server: Server) => {
      const nodes = String(await server.call("CLUSTER NODES")).trim();
      const knowsAll = nodes.split("\n").length === all.length && !nodes.includes("handshake");
      return knowsAll && String(await server.call("CLUSTER INFO")).includes("cluster_state:ok");
    };
    return eventually("the cluster is up", async () =>
      (await Promise.all(all.map(isUp))).every(Boolean),
    );
  }

  async #startSentinel(): Promise<void> {
    const { port } = this.first;
    const replica = await Server.guarded([`replicaof ${HOST} ${port}`]);
    this.spares.push(replica);
    await eventually(
      "the replica is linked",
      async () => (await replica.info("master_link_status")) === "up",
    );
    // It must not take a starved primary, or a killed one, for a reason to fail over.
    const config = [
      `sentinel monitor ${SERVICE} ${HOST} ${port} 1`,
      `sentinel down-after-milliseconds ${SERVICE} 120000`,
    ];
    const sentinel = (this.sentinel = await Server.start(config, ["--sentinel"]));
    await eventually("Sentinel sees the replica", async () =>
      String(await sentinel.call(`SENTINEL REPLICAS ${SERVICE}`)).includes("master-link-status,ok"),
    );
  }
}

async function idOf(node: Server): Promise<string> {
  return String(await node.call("CLUSTER MYID"));
}
