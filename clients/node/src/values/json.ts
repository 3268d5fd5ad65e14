// JSON that loses nothing. Plain data is written as JSON.stringify writes it, and what JSON lacks
// as {"$guard": type, "value": ...}, of a fixed few types.

import { types } from "node:util";
import { Loss, type Step } from "./path.js";

const MARK = "$guard";
/** The shortest integer that a number may fail to hold. */
const MANY_DIGITS = 16;
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

type Pairs = [unknown, unknown][];

const REVIVERS = new Map<unknown, (value: never) => unknown>([
  ["Date", (time: string | null) => new Date(time ?? NaN)],
  ["BigInt", (digits: string) => BigInt(digits)],
  ["Number", (name: string) => Number(name)],
  ["Undefined", () => undefined],
  ["Map", (pairs: Pairs) => new Map(pairs)],
  ["Set", (members: unknown[]) => new Set(members)],
  ["Buffer", (base64: string) => Buffer.from(base64, "base64")],
  ["Uint8Array", (base64: string) => new Uint8Array(Buffer.from(base64, "base64"))],
  ["ArrayBuffer", (base64: string) => new Uint8Array(Buffer.from(base64, "base64")).buffer],
  // Plain data that has the form of these.
  ["Object", (pairs: Pairs) => Object.fromEntries(pairs) as object],
]);

/** What it cannot write, it writes as null or `{}`, for the comparison that follows to name. */
export function stringify(row: unknown): string {
  const path: Step[] = [];
  const parents = new Set<object>();

  const at = (step: Step, value: unknown): string => {
    path.push(step);
    const text = write(value);
    path.pop();
    return text;
  };

  const write = (value: unknown): string => {
    if (value === undefined) return tagged("Undefined", "null");
    if (typeof value === "number") return writeNumber(value);
    if (typeof value === "bigint") {
      return Number.isSafeInteger(Number(value)) ? tagged("BigInt", `"${value}"`) : `${value}`;
    }
    if (typeof value !== "object" || value === null) return JSON.stringify(value) ?? "null";
    if (parents.has(value)) throw new Loss(path, "contains itself");
    parents.add(value);
    const text = writeObject(value);
    parents.delete(value);
    return text;
  };

  const writeObject = (value: object): string => {
    if (Array.isArray(value)) return list(Array.from(value, (it, index) => at(index, it)));
    if (types.isDate(value)) return tagged("Date", JSON.stringify(value));
    if (types.isArrayBuffer(value)) return writeBytes("ArrayBuffer", new Uint8Array(value));
    if (types.isUint8Array(value)) {
      return writeBytes(Buffer.isBuffer(value) ? "Buffer" : "Uint8Array", value);
    }
    if (types.isSet(value) || types.isMap(value)) {
      const entries = [...value].map((it, entry) => at({ entry }, it));
      return tagged(types.isSet(value) ? "Set" : "Map", list(entries));
    }
    const { toJSON } = value as { toJSON?: unknown };
    if (typeof toJSON === "function") return write(toJSON.call(value));
    const fields = Object.entries(value).filter(([, it]) => it !== undefined);
    const pairs = fields.map(([key, it]) => [JSON.stringify(key), at(key, it)]);
    return reviverOf(value, fields.length)
      ? tagged("Object", list(pairs.map(list)))
      : `{${pairs.map((pair) => pair.join(":")).join()}}`;
  };

  return write(row);
}

/** An integer that a number cannot hold, whoever stored it, comes as a bigint. */
export function parse(text: string): unknown {
  if (hasManyDigits(text)) text = text.replace(STRING_OR_NUMBER, tagIfUnsafe);
  const value: unknown = JSON.parse(text);
  return text.includes(MARK) ? revive(value) : value;
}

/** Every hit pays for this, so it skips to where a run would end, and looks back from there. */
function hasManyDigits(text: string): boolean {
  for (let at = MANY_DIGITS - 1; at < text.length; at += MANY_DIGITS) {
    const last = at;
    while (isDigit(text.charCodeAt(at))) if (last - --at === MANY_DIGITS) return true;
  }
  return false;
}

function isDigit(code: number): boolean {
  return code >= 48 && code <= 57;
}

function writeNumber(value: number): string {
  if (!Number.isFinite(value)) return tagged("Number", `"${value}"`);
  // In digits alone it would pass for an exact integer.
  if (Math.abs(value) > Number.MAX_SAFE_INTEGER) return value.toExponential();
  return Object.is(value, -0) ? "-0" : `${value}`;
}

function writeBytes(type: string, bytes: Uint8Array): string {
  return tagged(type, `"${Buffer.from(bytes).toString("base64")}"`);
}

function list(items: string[]): string {
  return `[${items.join()}]`;
}

function tagged(type: string, value: string): string {
  return `{"${MARK}":"${type}","value":${value}}`;
}

function tagIfUnsafe(token: string): string {
  const isUnsafe = /^-?\d{16,}$/.test(token) && !Number.isSafeInteger(Number(token));
  return isUnsafe ? tagged("BigInt", `"${token}"`) : token;
}

function reviverOf(object: object, fields: number) {
  const { [MARK]: type, value } = object as Record<string, unknown>;
  return fields === 2 && value !== undefined ? REVIVERS.get(type) : undefined;
}

/** In place. JSON.parse's own reviver is slower, and would leave a hole for undefined. */
function revive(value: unknown): unknown {
  if (typeof value !== "object" || value === null) return value;
  const fields = value as Record<string, unknown>;
  const keys = Object.keys(fields);
  const reviver = reviverOf(fields, keys.length);
  for (const key of keys) fields[key] = revive(fields[key]);
  return reviver ? reviver(fields.value as never) : fields;
}
