// The package as its users get it, outside the checkout.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { after, before, describe, test } from "node:test";
import { promisify } from "node:util";
import { HOST, Server } from "./support/servers.js";

const README = readFileSync("README.md", "utf8");
const block = (language: string) => RegExp(`\`\`\`${language}\n(.*?)\`\`\``, "s").exec(README)![1]!;
const locked = (name: string) => {
  const lock = JSON.parse(readFileSync("package-lock.json", "utf8")) as {
    packages: Record<string, { version: string }>;
  };
  return `${name}@${lock.packages[`node_modules/${name}`]!.version}`;
};

const COMMON_JS = `
  const { createClient } = require("redis");
  const { Guard, RefusedError } = require("redis-guard");
  (async () => {
    const redis = await createClient({ url: process.env.REDIS_URL }).connect();
    const users = new Guard(redis, { timeout: 60000 }).cache("user:");
    const reads = [await users.read(1, () => "Ada"), await users.read(1, () => "Bob")];
    const isOneCopy = (await import("redis-guard")).RefusedError === RefusedError;
    const { keyvOptions } = await import("redis-guard/keyv");
    await keyvOptions(new Guard(redis, { timeout: 60000 })).store.set("a", "b");
    console.log(reads.map((it) => it.status + " " + it.value).join(), isOneCopy);
    await redis.close();
  })();
`;

describe("installing", { concurrency: true }, () => {
  const root = mkdtempSync(join(tmpdir(), "guard-install-"));
  let server: Server;
  before(async () => void (server = await Server.guarded()));
  after(async () => {
    await server.stop();
    rmSync(root, { recursive: true });
  });

  const run = async (cwd: string, program: string, ...args: string[]) => {
    const env = { ...process.env, REDIS_URL: `redis://${HOST}:${server.port}`, FORCE_COLOR: "0" };
    const quick = {
      npm_config_prefer_offline: "true",
      npm_config_audit: "false",
      npm_config_fund: "false",
    };
    const { stdout } = await promisify(execFile)(program, args, {
      cwd,
      env: { ...env, ...quick },
    }).catch((error: Error & { stdout: string }) => assert.fail(error.message + error.stdout));
    return stdout.trim();
  };
  const service = async (name: string, ...packages: string[]) => {
    const folder = join(root, name);
    mkdirSync(folder);
    writeFileSync(join(folder, "package.json"), "{}");
    await run(folder, "npm", "install", ...packages);
    return folder;
  };

  test("from npm pack: the README's examples run and have their types", async () => {
    // `prepare` has just run, and other tests are using what it built.
    const packed = await run(".", "npm", "pack", "--ignore-scripts", "--pack-destination", root);
    const archive = join(root, packed.split("\n").at(-1)!);
    const folder = await service(
      "packed",
      archive,
      ...["ioredis", "redis", "@types/node"].map(locked),
    );
    writeFileSync(join(folder, "first.mjs"), block("js"));
    assert.equal(await run(folder, process.execPath, "first.mjs"), "{ id: 7, total: 42 }\nnull");
    assert.match(String(await server.call("GUARD.GET_RO order:8")), /^NULL/);

    writeFileSync(join(folder, "calls.mts"), block("ts"));
    writeFileSync(
      join(folder, "required.cts"),
      'import { Guard } from "redis-guard"; export type G = Guard;',
    );
    const flags = "--noEmit --strict --skipLibCheck --module node16 --target es2022".split(" ");
    await run(
      folder,
      process.execPath,
      require.resolve("typescript/bin/tsc"),
      ...flags,
      "calls.mts",
      "required.cts",
    );
  });

  test("from a clone, by npm ci and npm pack: require works, with node-redis alone", async () => {
    // A repository of the files as they are now, committed or not.
    const repository = join(root, "repository");
    const filter = (path: string) => !["node_modules", "dist", "build"].includes(basename(path));
    cpSync(".", join(repository, "clients/node"), { recursive: true, filter });
    const author = [
      "-c",
      "user.name=test",
      "-c",
      "user.email=test@example.com",
      "-c",
      "commit.gpgsign=false",
    ];
    await run(repository, "git", "init", "--initial-branch=main");
    await run(repository, "git", "add", ".");
    await run(repository, "git", ...author, "commit", "--message=Add the package");
    await run(root, "git", "clone", `file://${repository}`, "clone");
    const source = join(root, "clone/clients/node");
    await run(source, "npm", "ci");
    const archive = (await run(source, "npm", "pack")).split("\n").at(-1)!;
    const folder = await service("cloned", join(source, archive), locked("redis"));
    writeFileSync(join(folder, "read.cjs"), COMMON_JS);
    assert.equal(await run(folder, process.execPath, "read.cjs"), "LOADED Ada,HIT Ada true");
  });
});
