// The names of keys and filters, which every client and the CLI agree on.

import { show } from "../checks.js";
import { crc16 } from "../connection/slots.js";
import { ConfigError } from "../errors.js";
import type { Id } from "../options.js";

/** Refuses whatever would share its spelling with another id, such as any two objects. */
export function spell(id: Id): string {
  if (
    typeof id === "string" ? id.isWellFormed() : Number.isSafeInteger(id) || typeof id === "bigint"
  ) {
    return `${id}`;
  }
  throw new ConfigError(
    `an id must be a well-formed string, a safe integer or a bigint, not ${show(id)}`,
  );
}

/** The shard that holds an id: CRC16-XMODEM of the id, modulo the number of shards. */
export function shardOf(id: Id, shards: number): number {
  return crc16(spell(id)) % shards;
}

export class KeySpace {
  /** With the connection's `keyPrefix` and the version in front. */
  readonly prefix: string;
  /** Those of the versions before and after. */
  readonly neighbours: string[];
  readonly hasVersion: boolean;
  readonly filter?: string;
  /** In shard order. */
  readonly filters: string[] = [];
  readonly #shards?: number;

  constructor(
    keyPrefix: string,
    prefix: string,
    { version = 0, filter, shards }: { version?: number; filter?: string; shards?: number },
  ) {
    const versioned = (n: number) => `${keyPrefix}${n === 0 ? "" : `v${n}:`}${prefix}`;
    this.prefix = versioned(version);
    this.neighbours = (version === 0 ? [1] : [version - 1, version + 1]).map(versioned);
    this.hasVersion = version > 0;
    this.#shards = shards;
    if (filter === undefined) return;
    const name = (this.filter = keyPrefix + filter);
    this.filters = shards
      ? Array.from({ length: shards }, (_, n) => `${name}:${shards}:{${n}}`)
      : [name];
  }

  get prefixes(): string[] {
    return [...this.neighbours, this.prefix];
  }

  shard(id: string): number {
    return this.#shards ? crc16(id) % this.#shards : 0;
  }

  key(id: string, prefix = this.prefix): string {
    return this.#shards ? `${prefix}{${this.shard(id)}}:${id}` : prefix + id;
  }

  neighbourKeys(id: string): string[] {
    return this.neighbours.map((prefix) => this.key(id, prefix));
  }

  filterFor(id: string): string | undefined {
    return this.filter === undefined ? undefined : this.filters[this.shard(id)];
  }
}
