// Sorts failures into outages, which reads ride out, and mistakes, which they report.

import { ConfigError, GuardError, RejectedError, UnavailableError } from "../errors.js";
import type { Command } from "./driver.js";

const WRITES_REFUSED = ["READONLY", "NOREPLICAS", "MISCONF"];
const MOVING = ["MOVED", "ASK", "TRYAGAIN"];
const NOT_SERVING = ["LOADING", "CLUSTERDOWN", "MASTERDOWN", "BUSY", "UNBLOCKED"];
const OUTAGES = [...WRITES_REFUSED, ...MOVING, ...NOT_SERVING];

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message || error.name : String(error);
}

/** The first word of the server's error reply, or "" if the server did not reply. */
export function codeOf(error: unknown): string {
  const reply = messageOf(error instanceof GuardError ? (error.cause ?? "") : error);
  return /^[A-Z]{3,}(?= |$)/.exec(reply)?.[0] ?? "";
}

export function isWriteRefusal(error: unknown): boolean {
  return WRITES_REFUSED.includes(codeOf(error));
}

export function isMoving(error: unknown): boolean {
  return MOVING.includes(codeOf(error));
}

export function isUnavailable(error: unknown): boolean {
  return error instanceof UnavailableError;
}

export function failureOf(command: Command, thrown: unknown, isCluster = true): GuardError {
  const name = command[0].toUpperCase();
  // ioredis hangs the command on its error, and a logger would print the row that it carries.
  const message = messageOf(thrown);
  const cause = codeOf(thrown) ? new Error(message) : thrown;
  const code = codeOf(cause);
  if (code === "MOVED" && !isCluster) {
    return new ConfigError("this server is part of a cluster: give Guard a cluster client");
  }
  if (code === "" || OUTAGES.includes(code) || message.includes("max number of clients")) {
    return new UnavailableError(`${name}: Redis is unavailable: ${message}`, { cause });
  }
  if (message.startsWith("ERR unknown command") && name.startsWith("GUARD.")) {
    return new RejectedError("the server has no guard module (libredis_guard.so)", { cause });
  }
  return new RejectedError(`${name}: ${message}`, { cause });
}
