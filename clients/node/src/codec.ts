/** How a cache turns rows into bytes. A stored value for which `decode` throws is a miss. */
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

/** The default. `parse` may check or revive what was read, as a schema's `parse` does. */
export function json<T>(parse = (value: unknown) => value as T): Codec<T> {
  return textCodec(
    (row) => JSON.stringify(row),
    (stored) => parse(JSON.parse(stored)),
  );
}

/** Strings, stored as UTF-8. */
export const text: Codec<string> = textCodec(
  (row) => row,
  (stored) => stored,
);

/** Buffers, stored as they are. */
export const bytes: Codec<Buffer> = { encode: (row) => row, decode: (it) => Buffer.from(it) };
