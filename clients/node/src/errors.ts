import type { Refusal } from "./outcome.js";

/** The base of this package's errors. A loader's own error is passed on as it is. */
export class GuardError extends Error {
  override name = "GuardError";
}

/** The call was turned away. The row may well exist: answer 503 or 429, never 404. */
export class RefusedError extends GuardError {
  override name = "RefusedError";

  constructor(
    readonly status: Refusal,
    /** Milliseconds until a retry may pass. */
    readonly retryAfter: number,
  ) {
    super(`${status}: ${REASONS[status]}; retry in ${retryAfter} ms`);
  }
}

const REASONS: Record<Refusal, string> = {
  BUSY: "another caller still held the key when the wait ran out",
  FAILED: "the last load failed, or the breaker is open",
  LIMITED: "a budget is spent",
  CHALLENGE: "the defence wants this caller verified",
};

/** Redis is down, silent or refusing writes. The command may or may not have run. */
export class UnavailableError extends GuardError {
  override name = "UnavailableError";
}

/** Redis turned the command down. A retry will not help. */
export class RejectedError extends GuardError {
  override name = "RejectedError";
}

/** Another holder may have overlapped with this one. */
export class LockLostError extends GuardError {
  override name = "LockLostError";

  constructor(readonly key: string) {
    super(`the lock ${JSON.stringify(key)} was lost before it was released`);
  }
}

/** A setting, an argument or a loader's result is not valid. */
export class ConfigError extends GuardError {
  override name = "ConfigError";
}

/** The loader did its part, so this is never a failure of the database. */
export class UnstorableError extends ConfigError {}
