// Turns the application's loaders into one that gives rows, checked and ready to store.

import { checkKnown, checkOptionalTime, checkTag, ensure, show } from "../checks.js";
import { type Codec, roundTrip } from "../codec.js";
import { spell } from "../commands/keys.js";
import type { Row } from "../commands/writes.js";
import { messageOf } from "../connection/failures.js";
import { UnstorableError } from "../errors.js";
import type { BatchLoader, Id, ReadOptions } from "../options.js";

const MOST_TAGS = 256;

export interface DecodedRow<T> extends Row {
  value: T | null;
}

export interface RowLoader<T> {
  /** Its "no such row" may have tags, which the probe would not know. */
  isDescribing: boolean;
  /** One row for each id. */
  load(ids: string[], signal?: AbortSignal): Promise<DecodedRow<T>[]>;
}

/** `asked` has the ids as the caller gave them, by their spelling. */
export function rowLoader<T, I extends Id>(
  codec: Codec<T>,
  asked: Map<string, I>,
  load: BatchLoader<T, I>,
  describe: ReadOptions<T, I>["describe"],
): RowLoader<T> {
  return {
    isDescribing: describe !== undefined,
    async load(names, signal) {
      const found = bySpelling(
        await load(
          names.map((name) => asked.get(name) as I),
          { signal },
        ),
      );
      return names.map((name) => {
        const row = found.get(name) ?? null;
        const options = describe?.(row, asked.get(name) as I) ?? {};
        try {
          checkKnown(options, "tags ttl store");
          checkOptionalTime("ttl", options.ttl, 1);
          // The caller gets the row decoded again, so that a miss and a hit have one shape.
          const encoded = row === null ? { value: null } : roundTrip(codec, row);
          return { ...options, tags: checkedTags(options.tags), ...encoded };
        } catch (cause) {
          throw new UnstorableError(`the row ${show(name)} cannot be stored: ${messageOf(cause)}`, {
            cause,
          });
        }
      });
    },
  };
}

/** Anything else would be taken for "no such rows", and that would be cached. */
function bySpelling<T>(pairs: Iterable<readonly [Id, T]>): Map<string, T> {
  const complaint = "a batch loader must return a Map, or [id, row] pairs";
  ensure(Symbol.iterator in Object(pairs), complaint);
  const found = new Map<string, T>();
  for (const pair of pairs) {
    const isPair = Array.isArray(pair) && pair.length === 2;
    ensure(isPair, complaint);
    found.set(spell(pair[0]), pair[1]);
  }
  return found;
}

function checkedTags(tags: readonly string[] = []): string[] {
  ensure(typeof tags === "object", "tags must be an array");
  const distinct = [...new Set(tags)];
  ensure(distinct.length <= MOST_TAGS, `it has ${distinct.length} tags; the limit is ${MOST_TAGS}`);
  distinct.forEach(checkTag);
  return distinct;
}
