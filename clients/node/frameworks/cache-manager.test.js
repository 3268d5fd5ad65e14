import "reflect-metadata";
import { setTimeout as sleep } from "node:timers/promises";
import { CACHE_MANAGER, CacheInterceptor, CacheModule } from "@nestjs/cache-manager";
import * as nest from "@nestjs/common";
import { NestFactory } from "@nestjs/core";
import { createCache } from "cache-manager";
import Keyv from "keyv";
import { beforeEach, expect, onTestFinished, test, vi } from "vitest";
import { eventually, gate, keyvOptions, start, wrap } from "./support.js";

const { servers, open } = await start();
const refuseWrites = (count) => servers.call(`CONFIG SET min-replicas-to-write ${count}`);
const row = { at: new Date(5), total: 5n, lines: new Map([[1, new Set([Buffer.from("a")])]]) };

async function manager(guardOptions) {
  const { guard } = await open({}, guardOptions);
  return { guard, cache: createCache({ stores: [new Keyv(keyvOptions(guard))] }) };
}

beforeEach(async () => {
  await refuseWrites(0);
  await servers.call("FLUSHALL");
});

test("a value comes back as it went in, or is refused by its field", async () => {
  const { cache } = await manager();
  await cache.set("a", row, 600_000);
  await cache.set("b", 1);
  expect(await cache.mget(["a", "b", "c"])).toStrictEqual([row, 1, undefined]);
  expect(await servers.call("PTTL cache:keyv:a")).toBeLessThanOrEqual(600_000);
  expect(await servers.call("PTTL cache:keyv:b")).toBe(-1);
  await expect(cache.set("a", { pattern: /a/ })).rejects.toThrow(/field value\.pattern/);
  expect(await cache.get("a")).toStrictEqual(row);
});

test("a write that fails is reported, and never becomes a removal", async () => {
  const { guard, cache } = await manager({ pendingWrites: 0 });
  const orders = guard.cache("order:");
  await cache.set("session", "old");
  await orders.get(1, () => "row");
  await refuseWrites(1);
  const writes = [cache.set("session", "new"), cache.del("session"), cache.clear()];
  for (const { reason } of await Promise.allSettled(writes)) {
    expect(reason?.name).toBe("UnavailableError");
  }
  expect([guard.pendingWrites, guard.droppedWrites]).toEqual([0, 0]);
  expect(await cache.get("session")).toBe("old");
  // A dropped tag clears every cache of the Guard.
  await expect(guard.invalidateTag("all")).rejects.toThrow();
  await refuseWrites(0);
  await eventually("it is cleared", async () => (await servers.call("EXISTS order:1")) === 0);
  await guard.cache("cache:").clear();
  expect(await cache.get("session")).toBe("old");
});

test("clearing a namespace spares one whose name it begins", async () => {
  const { guard } = await open();
  const other = (await open()).guard;
  const short = new Keyv({ ...keyvOptions(guard), namespace: "a" });
  const long = new Keyv({ ...keyvOptions(other), namespace: "a:b" });
  await Promise.all([short.set("k", 1), long.set("k", 2)]);
  await short.clear();
  expect([await short.get("k"), await long.get("k")]).toEqual([undefined, 2]);
});

test("wrap loads once for all processes, and shares its keys with get, set and del", async () => {
  const caches = [(await manager({ localCache: 10 })).cache, (await manager()).cache];
  const load = vi.fn(() => sleep(20, row));
  const calls = Array.from({ length: 20 }, (_, n) => wrap(caches[n % 2], "a", load, 600_000));
  expect(await Promise.all(calls)).toStrictEqual(Array(20).fill(row));
  expect(load).toHaveBeenCalledOnce();
  const [cache] = caches;
  expect(await cache.get("a")).toStrictEqual(row);
  expect(await cache.ttl("a")).toBeGreaterThan(Date.now());
  expect(await servers.call("PTTL cache:keyv:a")).toBeLessThanOrEqual(600_000);
  await wrap(cache, "a", load, 0);
  await cache.set("a", "set");
  expect(await wrap(cache, "a", load, 0)).toBe("set");
  await cache.del("a");
  expect(await wrap(cache, "a", () => undefined, 0)).toBe(undefined);
  expect(await wrap(cache, "a", () => null, 0)).toBe(null);
  expect(await wrap(cache, "a", load, 0)).toBe(null);
  await expect(wrap(createCache(), "a", load, 0)).rejects.toThrow(/keyvOptions/);
  await expect(wrap(cache, "a", load)).rejects.toThrow(/ttl must be/);
});

test("a del during a load keeps the load's result out", async () => {
  const { cache } = await manager();
  const [begun, query] = [gate(), gate()];
  const early = wrap(cache, "a", () => (begun.open(), query.opened), 0);
  await begun.opened;
  expect(await cache.get("a")).toBe(undefined);
  await cache.del("a");
  query.open("old");
  expect(await early).toBe("old");
  expect(await cache.get("a")).toBe(undefined);
});

test("NestJS: CacheModule and its interceptor take the store, and a 404 stays one", async () => {
  const { guard } = await open();
  const calls = { page: 0, order: 0 };
  class Orders {
    constructor(cache) {
      this.cache = cache;
    }
    page() {
      return { calls: ++calls.page };
    }
    order(id) {
      const find = async () => {
        if (id !== "7") throw new nest.NotFoundException();
        return sleep(20, { calls: ++calls.order });
      };
      return wrap(this.cache, `order:${id}`, find, 600_000);
    }
  }
  const decorate = (name, ...all) =>
    Reflect.decorate(
      all,
      Orders.prototype,
      name,
      Object.getOwnPropertyDescriptor(Orders.prototype, name),
    );
  decorate("page", nest.Get("page"), nest.UseInterceptors(CacheInterceptor));
  decorate("order", nest.Get("orders/:id"));
  nest.Param("id")(Orders.prototype, "order", 0);
  nest.Inject(CACHE_MANAGER)(Orders, undefined, 0);
  nest.Controller()(Orders);
  class App {}
  const stores = [new Keyv(keyvOptions(guard, { backoff: 300_000 }))];
  const imports = [CacheModule.register({ stores, ttl: 600_000, namespace: "shop" })];
  nest.Module({ imports, controllers: [Orders] })(App);
  const app = await NestFactory.create(App, { logger: false, abortOnError: false });
  onTestFinished(() => app.close());
  await app.listen(0, "127.0.0.1");
  const url = await app.getUrl();
  const get = (path) => fetch(url + path).then((it) => (it.ok ? it.json() : it.status));

  expect(await get("/page")).toEqual({ calls: 1 });
  await eventually("it is stored", async () => (await servers.call("EXISTS cache:shop:/page")) > 0);
  expect(await get("/page")).toEqual({ calls: 1 });
  const orders = await Promise.all(Array.from({ length: 20 }, () => get("/orders/7")));
  expect(orders).toEqual(Array(20).fill({ calls: 1 }));
  expect([await get("/orders/8"), await get("/orders/8")]).toEqual([404, 404]);
  await servers.kill();
  onTestFinished(() => servers.restart());
  expect([await get("/page"), await get("/orders/7")]).toEqual([{ calls: 2 }, { calls: 2 }]);
});

test("two Keyvs from the same options keep their namespaces apart", async () => {
  const options = keyvOptions((await open()).guard);
  const [pages, sessions] = ["pages", "sessions"].map(
    (namespace) => new Keyv({ ...options, namespace }),
  );
  await sessions.set("a", "session");
  await pages.set("a", "page");
  await pages.clear();
  expect(await sessions.get("a")).toBe("session");
});
