export { Cache } from "./cache.js";
export { bytes, json, text, type Codec } from "./codec.js";
export { shardOf } from "./commands/keys.js";
export { Lock } from "./commands/lock.js";
export type { RedisConnection } from "./connection/driver.js";
export {
  ConfigError,
  GuardError,
  LockLostError,
  RefusedError,
  RejectedError,
  UnavailableError,
} from "./errors.js";
export { Guard } from "./guard.js";
export { isDatabaseFailure } from "./loading/database-failures.js";
export type * from "./options.js";
export type { Counts, Outcome, Refusal, Throttle } from "./outcome.js";
