/** How a cache turns rows into bytes. A stored value for which `decode` throws is a miss. */
export interface Codec<T> {
  encode(row: T): string | Uint8Array;
  decode(stored: Buffer): T;
}

/** The default. `parse` may check or revive what was read, as a schema's `parse` does. */
export function json<T>(parse = (value: unknown) => value as T): Codec<T> {
  return {
    encode: (row) => JSON.stringify(row),
    decode: (stored) => parse(JSON.parse(stored.toString())),
  };
}

/** Strings, stored as UTF-8. */
export const text: Codec<string> = { encode: (row) => row, decode: (stored) => stored.toString() };

/** Buffers, stored as they are. */
export const bytes: Codec<Buffer> = { encode: (row) => row, decode: (it) => Buffer.from(it) };
