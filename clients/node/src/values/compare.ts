// One rule for every codec: a copy has all that the row had, and nothing else.

import { types } from "node:util";
import { Loss, type Step } from "./path.js";

type Fields = Record<PropertyKey, unknown>;

/**
 * Throws a Loss at the first difference. These are none: a field that is undefined and one that is
 * missing, the order of an object's keys, the sign of zero, and a class that has no methods.
 */
export function requireSame(row: unknown, copy: unknown): void {
  const path: Step[] = [];
  const seen = new Map<object, Set<object>>();

  const at = (step: Step, before: unknown, after: unknown): void => {
    path.push(step);
    compare(before, after);
    path.pop();
  };

  const compare = (before: unknown, after: unknown): void => {
    if (before === after || Object.is(before, after)) return;
    if (after === undefined) throw new Loss(path, "would be lost");
    if (before === undefined) throw new Loss(path, "would be added");
    if (kindOf(before) !== kindOf(after)) {
      throw new Loss(path, `would change from ${nameOf(before)} to ${nameOf(after)}`);
    }
    if (typeof before !== "object") throw new Loss(path, "would change");
    compareObjects(before as Fields, after as Fields);
  };

  const compareObjects = (before: Fields, after: Fields): void => {
    const partners = seen.get(before) ?? new Set();
    if (partners.has(after)) return;
    seen.set(before, partners.add(after));
    const isAlike = Object.getPrototypeOf(before) === Object.getPrototypeOf(after);
    if (!isAlike && membersOf(before).some(([name]) => !(name in after))) {
      throw new Loss(path, `would lose the methods of its class, ${nameOf(before)}`);
    }
    const bytes = bytesOf(before);
    if (bytes ? !bytes.equals(bytesOf(after)!) : !looksSame(before, after)) {
      throw new Loss(path, "would change");
    }
    if (bytes) return;
    if (types.isMap(before) || types.isSet(before)) {
      const others = [...(after as unknown as Iterable<unknown>)];
      [...before].forEach((it, entry) => at({ entry }, it, others[entry]));
    }
    for (const key of new Set([...keysOf(before), ...keysOf(after)])) {
      const isIndex = Array.isArray(before) && typeof key === "string" && /^\d+$/.test(key);
      at(isIndex ? Number(key) : String(key), fieldOf(before, key), fieldOf(after, key));
    }
  };

  compare(row, copy);
}

/** By its tag, which holds across realms, such as Jest's. */
function kindOf(value: unknown): string {
  return typeof value === "object" ? Object.prototype.toString.call(value) : typeof value;
}

function nameOf(value: unknown): string {
  if (typeof value !== "object") return typeof value;
  const prototype = value && (Object.getPrototypeOf(value) as object | null);
  return value === null ? "null" : prototype?.constructor?.name || "Object";
}

function keysOf(object: object): (string | symbol)[] {
  const isEnumerable = (key: PropertyKey) =>
    Object.prototype.propertyIsEnumerable.call(object, key);
  return Reflect.ownKeys(object).filter(isEnumerable);
}

function fieldOf(object: Fields, key: PropertyKey): unknown {
  return Object.hasOwn(object, key) ? object[key] : undefined;
}

/** The methods and getters that its classes give it, beyond those of every object. */
function membersOf(object: object): [string | symbol, PropertyDescriptor][] {
  const prototype = Object.getPrototypeOf(object) as object | null;
  if (!prototype || !Object.getPrototypeOf(prototype)) return [];
  const own = Reflect.ownKeys(prototype)
    .filter((name) => name !== "constructor")
    .map((name) => [name, Object.getOwnPropertyDescriptor(prototype, name)]);
  return [...(own as ReturnType<typeof membersOf>), ...membersOf(prototype)];
}

function bytesOf(object: object): Buffer | undefined {
  if (types.isAnyArrayBuffer(object)) return Buffer.from(object);
  if (!ArrayBuffer.isView(object)) return undefined;
  return Buffer.from(object.buffer, object.byteOffset, object.byteLength);
}

/** State that is in no field, as a Date's or a private one's, shows in what its class tells. */
function looksSame(before: Fields, after: Fields): boolean {
  if (Array.isArray(before)) return before.length === after.length;
  return membersOf(before).every(([name, member]) => {
    const isView = name === "toJSON" || name === "toString" || name === "valueOf";
    if (!isView && !("get" in member)) return true;
    const tell = (object: Fields) => {
      try {
        const told = isView ? (object[name] as () => unknown)() : object[name];
        return Object(told) === told ? undefined : told;
      } catch {
        return undefined;
      }
    };
    const told = tell(before);
    // One that tells the time, say, differs even from itself.
    return Object.is(told, tell(after)) || !Object.is(told, tell(before));
  });
}
