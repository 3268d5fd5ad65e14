import { types } from "node:util";
import { requireSame } from "./values/compare.js";
import * as exact from "./values/json.js";
import { Loss } from "./values/path.js";

/**
 * How a cache turns rows into bytes. A row that `decode` would not give back as it was is refused.
 * A stored value for which `decode` throws is a miss.
 */
export interface Codec<T> {
  encode: (row: T) => string | Uint8Array;
  decode: (stored: Buffer) => T;
}

export type Stored = string | Buffer;

export function bufferOf(stored: Stored): Buffer {
  return typeof stored === "string" ? Buffer.from(stored) : stored;
}

/** The decoders that can be given a string, which spares each hit a Buffer. */
const takeText = new WeakSet<object>();

export function takesText<T>(codec: Codec<T>): boolean {
  return takeText.has(codec.decode);
}

function textCodec<T>(encode: (row: T) => string, parse: (text: string) => T): Codec<T> {
  const decode = (stored: Stored) => parse(stored.toString());
  takeText.add(decode);
  return { encode, decode };
}

/**
 * The default: JSON, with Date, BigInt, Map, Set and bytes. `parse` may check what was read, as a
 * schema's `parse` does, or revive a class from its `toJSON`.
 */
export function json<T>(parse?: (value: unknown) => T): Codec<T> {
  if (!parse) return textCodec(exact.stringify, exact.parse as (text: string) => T);
  const decode = (stored: string) => parse(exact.parse(stored));
  const encode = (row: T) => {
    try {
      // If `parse` restores all that plain JSON drops, that is the form which it expects.
      const plain = JSON.stringify(row);
      requireSame(row, decode(plain));
      return plain;
    } catch {
      return exact.stringify(row);
    }
  };
  return textCodec(encode, decode);
}

/** Strings, stored as UTF-8. */
export const text: Codec<string> = textCodec(
  (row) => row,
  (stored) => stored,
);

/** Buffers, stored as they are. */
export const bytes: Codec<Buffer> = { encode: (row) => row, decode: (stored) => stored };

/** The row's bytes, and the copy that they decode to. It throws a Loss unless that is the same. */
export function roundTrip<T>(codec: Codec<T>, row: T): { stored: Buffer; value: T } {
  const output = attempt("encode", () => codec.encode(row));
  if (typeof output !== "string" && !types.isUint8Array(output)) {
    throw new Loss([], "was encoded as neither text nor bytes");
  }
  const stored = Buffer.from(output);
  const value = attempt("decode", () => codec.decode(Buffer.from(stored)));
  requireSame(row, value);
  return { stored, value };
}

/** A codec's message may quote the row, and so is left to the cause. */
function attempt<R>(verb: string, work: () => R): R {
  try {
    return work();
  } catch (cause) {
    if (cause instanceof Loss) throw cause;
    throw Object.assign(new Loss([], `made the codec's ${verb} throw`), { cause });
  }
}
