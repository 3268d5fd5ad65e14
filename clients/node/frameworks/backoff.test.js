// Which errors of real frameworks and drivers start a back-off.

import "reflect-metadata";
import { once } from "node:events";
import { createServer } from "node:net";
import { ForbiddenException, NotFoundException, ServiceUnavailableException } from "@nestjs/common";
import * as prisma from "@prisma/client/runtime/library";
import mysql from "mysql2/promise";
import pg from "pg";
import * as typeorm from "typeorm";
import { expect, onTestFinished, test } from "vitest";
import { require, start } from "./support.js";

const { freePort, HOST: host } = require("./build/test/support/servers.js");
const { guard } = await (await start()).open();
const cache = guard.cache("order:", { backoff: 300_000 });

/** A database that does only this with each connection. */
async function database(greet) {
  const server = createServer((socket) => greet(socket.on("error", () => {}).resume()));
  await once(server.listen(0, host), "listening");
  onTestFinished(() => void server.close());
  return { host, port: server.address().port, user: "app" };
}

const down = async () => ({ host, port: await freePort(), user: "app" });
const hangsUp = () => database((socket) => socket.end());
const refuses = (packet) => database((socket) => socket.end(packet));
const PG_FULL = Buffer.from("E\0\0\0\x19SFATAL\0C53300\0Mfull\0\0");
const MYSQL_FULL = Buffer.from("\x07\0\0\0\xff\x10\x04full", "latin1");
const query = (options) => new pg.Pool(options).query("SELECT 1");
const prismaError = (code) => new prisma.PrismaClientKnownRequestError("", { code });
const reject = (error) => () => Promise.reject(error);

const OWN = {
  "Nest's 404": reject(new NotFoundException()),
  "Nest's 403": reject(new ForbiddenException()),
  // Next.js is too large to install for this.
  "an error as Next's notFound() makes it": reject(
    Object.assign(new Error("NEXT_HTTP_ERROR_FALLBACK;404"), {
      digest: "NEXT_HTTP_ERROR_FALLBACK;404",
    }),
  ),
  "Prisma's not found": reject(prismaError("P2025")),
  "TypeORM's not found": reject(new typeorm.EntityNotFoundError("Order", { id: 7 })),
  "a 404 that it caused": reject(new NotFoundException("", { cause: prismaError("P2025") })),
  "a bug": () => null.id,
  "a string": reject("no"),
  "an error that is its own cause": () => {
    const error = new Error("circle");
    throw Object.assign(error, { cause: error });
  },
};

const FAILURES = {
  "pg, down": async () => query(await down()),
  "pg, cut off": async () => query(await hangsUp()),
  "pg, refused": async () => query(await refuses(PG_FULL)),
  "pg, silent": async () => query({ ...(await database(() => {})), connectionTimeoutMillis: 20 }),
  "pg, ended": async () => {
    const pool = new pg.Pool(await down());
    await pool.end();
    return pool.query("SELECT 1");
  },
  "mysql2, down": async () => mysql.createConnection(await down()),
  "mysql2, cut off": async () => mysql.createConnection(await hangsUp()),
  "mysql2, refused": async () => mysql.createConnection(await refuses(MYSQL_FULL)),
  "fetch, down": async () => fetch(`http://${host}:${await freePort()}`),
  "a time-out": async () => {
    const signal = globalThis.AbortSignal.timeout(1);
    await once(signal, "abort");
    signal.throwIfAborted();
  },
  "Prisma's pool": reject(prismaError("P2024")),
  "Prisma's start": reject(new prisma.PrismaClientInitializationError("", "6")),
  "TypeORM's query": reject(new typeorm.QueryFailedError("SELECT 1", [], new Error("deadlock"))),
  "a 503 that one caused": reject(
    new ServiceUnavailableException("", { cause: new AggregateError([prismaError("P2024")]) }),
  ),
};

for (const [next, loaders] of Object.entries({ LOADED: OWN, FAILED: FAILURES })) {
  test.for(Object.entries(loaders))(`after %s, the next read is ${next}`, async ([name, load]) => {
    await expect(cache.get(name, load)).rejects.toBeDefined();
    expect((await cache.read(name, () => "row")).status).toBe(next);
  });
}
