// The server's reply to a read.

import { bufferOf, type Stored } from "../codec.js";
import type { Refusal } from "../outcome.js";
import { Lease } from "./lease.js";
import type { Table } from "./table.js";

export interface Answer {
  status:
    | "HIT"
    | "STALE"
    | "NULL"
    | "ABSENT"
    | "INVALID"
    | "MISS"
    | Refusal
    // Nothing is cached, and the server wants the filter's answer.
    | "UNCHECKED"
    // To be read again after a barrier.
    | "UNCONFIRMED"
    // No lease is to be had, or what Redis holds must not be served: load, and keep nothing.
    | "UNGUARDED";
  stored?: Buffer;
  /** With a MISS. Beside a value, it asks for a refresh. */
  lease?: Lease;
  /** Its meaning depends on the status. */
  ms: number;
  isTagged?: boolean;
  /** The key to await. */
  barrier?: string;
  /** It is UNGUARDED because Redis is down or refuses writes, so the local cache may stand in. */
  isOutage?: boolean;
}

export const UNGUARDED: Answer = { status: "UNGUARDED", ms: 0 };
export const OUTAGE: Answer = { ...UNGUARDED, isOutage: true };

const PLAIN = [
  "NULL",
  "ABSENT",
  "INVALID",
  "FAILED",
  "LIMITED",
  "CHALLENGE",
  "UNCHECKED",
  "UNCONFIRMED",
] as const;

type Reply = [
  status: unknown,
  value: Stored | null,
  token: Stored | null,
  ms: unknown,
  tags?: unknown,
  leaseLength?: unknown,
  barrier?: Stored,
];

export function saysNoRow(status: string): boolean {
  return status === "NULL" || status === "ABSENT";
}

/** With BRIEF, most hits are. */
export function isBareValue(reply: unknown): reply is Stored {
  return !Array.isArray(reply);
}

export function answerOf({ link, times }: Table, key: string, reply: unknown): Answer {
  if (isBareValue(reply)) return { status: "HIT", stored: bufferOf(reply), ms: 0 };
  const [word, stored, token, ms, tags, length = ms, named] = reply as Reply;
  const value = stored === null ? undefined : bufferOf(stored);
  const said = String(word);
  const barrier = named?.toString();
  if (said === "BYPASS") return { ...UNGUARDED, barrier };
  // Also a newer server's statuses: a value is ours to serve, a token obliges us to load.
  const status = value
    ? said === "HIT"
      ? "HIT"
      : "STALE"
    : (PLAIN.find((it) => it === said) ?? (token ? "MISS" : "BUSY"));
  const lease = token ? new Lease(link, key, token, Number(length), times.loadTimeout) : undefined;
  return { status, stored: value, lease, ms: Number(ms), isTagged: Number(tags) > 0, barrier };
}
