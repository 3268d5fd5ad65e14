// A throwaway PostgreSQL, and `redis-guard follow` on its one table.

import { execFileSync } from "node:child_process";
import { chmodSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { freePort } from "./stage.js";

const NOBODY = 65534;

/**
 * Resolves to its process, whose `match` is the URL of its metrics, and a function that runs SQL.
 *
 * @param {import("./stage.js").Stage} stage
 * @param {string} redisUrl
 */
export async function startFollower(stage, redisUrl) {
  const programs = execFileSync("pg_config", ["--bindir"]).toString().trim();
  const cwd = mkdtempSync(join(tmpdir(), "guard-"));
  stage.defer(() => rmSync(cwd, { recursive: true }));
  chmodSync(cwd, 0o777);
  // PostgreSQL refuses to run as root. On SIGQUIT it ends its own processes.
  const options = { cwd, killSignal: "SIGQUIT", ...(process.getuid() === 0 && { uid: NOBODY, gid: NOBODY }) };
  execFileSync(join(programs, "initdb"), ["--no-sync", "--no-locale", "--encoding=UTF8", "--auth=trust", "--username=guard", "data"], options);
  const port = await freePort();
  const settings = [`--port=${port}`, "--listen_addresses=127.0.0.1", "--unix_socket_directories=", "--wal_level=logical", "--fsync=off"];
  await stage.start(join(programs, "postgres"), ["-D", "data", ...settings], /ready to accept/, options);

  const database = `postgres://guard@127.0.0.1:${port}/postgres`;
  const sql = (text) => execFileSync(join(programs, "psql"), ["--no-psqlrc", `--command=${text}`, database]);
  sql("CREATE TABLE users (id int PRIMARY KEY); INSERT INTO users VALUES (1)");
  const follow = ["--url", redisUrl, "follow", database, "--table", "users", "--prefix", "user:", "--filter", "users"];
  execFileSync(process.env.GUARD_CLI, [...follow, "--setup"], { stdio: "pipe" });
  return { ...await stage.start(process.env.GUARD_CLI, [...follow, "--listen", "127.0.0.1:0"], /http:\S+/), sql };
}
