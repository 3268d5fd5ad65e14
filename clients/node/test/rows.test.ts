// A row comes back as it went in, or the call fails and names the field.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { inspect } from "node:util";
import { deserialize, serialize } from "node:v8";
import { runInNewContext } from "node:vm";
import * as api from "redis-guard";
import { never, setUp } from "./support/service.js";

const ROWS = 600;
const KEYS = ["id", "$guard", "values", "__proto__", "constructor", "toJSON", "é 🙂", "", "7"];
const TEXTS = ["Date", "Object", "Map", "", '"$guard"', "12345678901234567890", '\\"', "\ud800"];

/** Seeded. `isPlain` keeps to what JSON has. */
function rowsFrom(seed: number, isPlain: boolean): unknown[] {
  const below = (limit: number) => (seed = (seed * 48_271) % 2_147_483_647) % limit;
  const pick = <T>(items: T[]) => items[below(items.length)]!;
  const some = <T>(make: () => T) => Array.from({ length: below(4) }, make);
  const make = (depth: number): unknown => {
    const inner = () => (depth > 0 ? make(depth - 1) : below(9));
    const plain = [
      () => pick([null, true, false, 0.1 + 0.2, 2 ** 53 - 1, 1 - 2 ** 53, 1e-7, 1e300, below(1e9)]),
      () => pick(TEXTS),
      () => some(inner),
      () => Object.fromEntries(some(() => [pick(KEYS), inner()] as const)),
    ];
    const others = [
      () => pick([NaN, -Infinity, -0, 2 ** 53, -(2 ** 60), 1e20, [undefined]]),
      () => pick([0n, 2n ** 53n - 1n, 2n ** 53n, -(2n ** 53n) - 1n, 10n ** 400n]),
      () => new Date(below(1e9) * pick([-1e6, 1, 1e6])),
      () => new Map(some(() => [inner(), inner()] as const)),
      () => new Set(some(inner)),
      () => Buffer.from(some(() => below(256))),
      () => Uint8Array.from(some(() => below(256))),
      () => Uint8Array.from(some(() => below(256))).buffer,
      () => ({ $guard: pick(TEXTS), value: inner() }),
    ];
    return pick<() => unknown>(isPlain ? plain : [...plain, ...others])();
  };
  return Array.from({ length: ROWS }, () => ({ a: make(4), b: make(2) }));
}

class Money {
  readonly #cents: number;
  constructor(cents: number) {
    this.#cents = cents;
  }
  toJSON(): number {
    return this.#cents;
  }
}

describe("rows", { concurrency: true }, () => {
  test("any row of the supported types is the same on a miss and on a hit", async (t) => {
    const { guard } = await (await setUp(t, "single", "redis")).open();
    for (const seed of [1, 2, 3]) {
      const [cache, rows] = [guard.cache(`${seed}:`), rowsFrom(seed, false)];
      assert.deepEqual(await cache.getMany(rows.keys(), () => rows.entries()), rows);
      assert.deepEqual(await Promise.all(rows.map((_, id) => cache.get(id, never))), rows);
    }
  });

  test("plain data is stored as JSON.stringify writes it", () => {
    const { encode, decode } = api.json();
    for (const row of rowsFrom(4, true)) {
      assert.equal(encode(row), JSON.stringify(row));
      assert.deepEqual(decode(Buffer.from(JSON.stringify(row))), row);
    }
  });

  test("with a lossy codec, exactly the rows that would change are refused", async (t) => {
    const { guard } = await (await setUp(t, "single", "ioredis")).open();
    const encode = (row: unknown) => JSON.stringify(row);
    const decode = (stored: Buffer | string) => JSON.parse(String(stored)) as unknown;
    const cache = guard.cache("order:", { codec: { encode, decode } });
    const shown = (row: unknown) => inspect(row, { depth: 20 }).replace(/-0\b/g, "0");
    const survives = (row: unknown) =>
      Promise.resolve(row)
        .then((it) => shown(decode(encode(it))).replace(/\s/g, ""))
        .then(
          (copy) => copy === shown(row).replace(/\s/g, ""),
          () => false,
        );
    const rows = rowsFrom(5, false);
    const outcomes = await Promise.allSettled(rows.map((row, id) => cache.get(id, () => row)));
    const stored = outcomes.map(({ status }) => status === "fulfilled");
    assert.deepEqual(stored, await Promise.all(rows.map(survives)));
    assert.ok(stored.includes(true) && stored.includes(false));
  });

  test("an integer that another language stored is never rounded", async (t) => {
    const { servers, open } = await setUp(t, "single", "ioredis");
    const orders = (await open()).guard.cache("order:");
    const stored =
      '{"id":1790000000000000123,"n":[-9007199254740993,9007199254740991,0.12345678901234567],' +
      '"s":"\\"1790000000000000123"}';
    await servers.call(`SET order:1 ${stored}`);
    const n = [-9007199254740993n, 9007199254740991, 0.12345678901234566];
    const row = { id: 1790000000000000123n, n, s: '"1790000000000000123' };
    assert.deepEqual(await orders.get(1, never), row);
    for (let pad = 0; pad < 40; pad++) {
      const text = `[${" ".repeat(pad)}1234,9007199254740993]`;
      assert.deepEqual(api.json().decode(Buffer.from(text)), [1234, 9007199254740993n]);
    }
    await orders.get(2, () => ({ id: row.id }));
    assert.equal(await servers.call("GET order:2"), '{"id":1790000000000000123}');
  });

  test("a refusal names the field and not its value, stores nothing and starts no back-off", async (t) => {
    const { servers, open } = await setUp(t, "single", "ioredis");
    const { guard } = await open();
    const circle: Record<string, unknown> = {};
    circle.self = [circle];
    const v8 = { encode: serialize, decode: deserialize };
    const rounding = api.json(() => ({ price: new Money(0) }));
    const throwing = api.json((value) => assert.fail(inspect(value)));
    const cases: [unknown, RegExp, api.Codec<never>?][] = [
      [
        { lines: [{ price: new Money(4711) }] },
        /field lines\[0\]\.price would change from Money to number$/,
      ],
      [
        {
          user: new (class User {
            greet() {}
          })(),
        },
        /field user would lose .* class, User$/,
      ],
      [{ "a b": new Map([["4711", /4711/]]) }, /field \["a b"\]\[entry 0\]\[1\] would change/],
      [{ run: () => 4711 }, /field run would change from function to null/],
      [{ [Symbol("s")]: 4711 }, /Symbol\(s\).* would be lost/],
      [{ list: Object.assign([1], { total: 4711 }) }, /field list\.total would be lost/],
      [{ weights: new Float32Array(1) }, /field weights would change from Float32Array/],
      [circle, /field self\[0\] contains itself/],
      [{ price: new Money(4711) }, /field price would lose/, v8 as never],
      [{ price: new Money(4711) }, /field price would change$/, rounding as never],
      [{ pin: 4711 }, /the codec's decode throw/, throwing],
      ["4711\ud800", /it would change$/, api.text as never],
    ];
    for (const [row, message, codec] of cases) {
      const settings = { codec, backoff: 300_000, maxWait: 0, ownErrors: () => false };
      const error = await guard
        .cache("order:", settings)
        .get(1, () => row as never)
        .then(never, (it: Error) => it);
      assert.ok(error instanceof api.ConfigError);
      assert.match(error.message, message);
      assert.doesNotMatch(error.message, /4711/);
    }
    assert.match(String(await servers.call("GUARD.GET order:1")), /^MISS/);
  });

  test("what loses nothing is stored", async (t) => {
    const { servers, open } = await setUp(t, "single", "ioredis");
    const { guard } = await open();
    class Entity {
      id = 7;
    }
    const foreign: unknown = runInNewContext("({ id: 7, at: [new Date(0)] })");
    const rows = [new Entity(), Object.assign(Object.create(null), { id: 7 }) as object, foreign];
    const copies = await guard.cache("a:").getMany(rows.keys(), () => rows.entries());
    assert.deepEqual(copies, [{ id: 7 }, { id: 7 }, { id: 7, at: [new Date(0)] }]);

    const codec = api.json((cents) => new Money(cents as number));
    const price = await guard.cache("b:", { codec }).get(1, () => new Money(5));
    assert.equal(price?.toJSON(), 5);
    assert.equal(await servers.call("GET b:1"), "5");
  });

  test("callers who share a read cannot change each other's bytes, whatever the codec", async (t) => {
    const { guard } = await (await setUp(t, "single", "ioredis")).open();
    const codec = { encode: (row: Buffer) => row, decode: (stored: Buffer) => stored };
    const cache = guard.cache("order:", { codec });
    const spoil = async () => {
      const row = (await cache.get(1, () => Buffer.from("row")))!;
      return [String(row), row.fill(0)][0];
    };
    for (const kind of ["load", "hit"]) {
      assert.deepEqual(await Promise.all([spoil(), spoil(), spoil()]), ["row", "row", "row"], kind);
    }
  });
});
