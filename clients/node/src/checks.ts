// Refuses at once what the server would refuse later, and what JavaScript would let through.

import { inspect } from "node:util";
import { ConfigError } from "./errors.js";
import type { CacheOptions, FilterSize, GuardOptions } from "./options.js";

/** The longest duration that the server takes: 100 years. */
export const LONGEST = 36_500 * 86_400_000;
export const FIVE_MINUTES = 300_000;
const LONGEST_TAG = 1024;

export function ensure(condition: boolean, complaint: string): asserts condition {
  if (!condition) throw new ConfigError(complaint);
}

/** For error messages: short, and on one line. */
export function show(value: unknown): string {
  return inspect(value, { depth: 0, maxStringLength: 80, breakLength: Infinity });
}

export function checkCount(name: string, value: unknown, least: number, most = 1e15): void {
  if (typeof value === "number" && Number.isInteger(value) && value >= least && value <= most) {
    return;
  }
  throw new ConfigError(`${name} must be a whole number, ${least} to ${most}, not ${show(value)}`);
}

export function checkTime(name: string, value: unknown, least: 0 | 1, most = LONGEST): void {
  if (typeof value === "number" && value >= least && value <= most) return;
  const range = `${least} to ${most === LONGEST ? "100 years" : most}`;
  throw new ConfigError(`${name} must be in milliseconds, from ${range}, not ${show(value)}`);
}

export function checkOptionalTime(name: string, value: unknown, least: 0 | 1, most?: number): void {
  if (value !== undefined) checkTime(name, value, least, most);
}

export function checkName(name: string, value: unknown): void {
  if (typeof value === "string" && value !== "") return;
  throw new ConfigError(`${name} must be a string that is not empty, not ${show(value)}`);
}

export function checkTag(tag: unknown): void {
  if (typeof tag !== "string") throw new ConfigError(`a tag must be a string, not ${show(tag)}`);
  const length = Buffer.byteLength(tag);
  ensure(length <= LONGEST_TAG, `a tag has ${length} bytes; the limit is ${LONGEST_TAG}`);
}

/** A misspelt setting would otherwise be a default in silence. */
export function checkKnown(options: unknown, known: string): void {
  if (typeof options !== "object" || options === null) {
    throw new ConfigError(`the settings must be an object, not ${show(options)}`);
  }
  const names = known.split(" ");
  const unknown = Object.keys(options).find((name) => !names.includes(name));
  if (unknown === undefined) return;
  throw new ConfigError(`unknown setting ${show(unknown)}; there are ${names.join(", ")}`);
}

export function checkGuard(options: GuardOptions): void {
  const times = ["timeout", "confirmWait", "confirmInterval"] as const;
  const counts = [
    "localCache",
    "outageLoads",
    "backgroundRefreshes",
    "waitingConnections",
    "pendingWrites",
    "confirmations",
  ] as const;
  const others = "absentTtl outageServing replicaWait sentinelLogin logger telemetry";
  checkKnown(options, [...times, ...counts, others].join(" "));
  const { telemetry } = options;
  ensure(!telemetry || typeof telemetry.read === "function", "telemetry must be openTelemetry()");
  checkOptionalTime("absentTtl", options.absentTtl, 0);
  checkOptionalTime("outageServing", options.outageServing, 0);
  checkOptionalTime("replicaWait", options.replicaWait, 0, 3_600_000);
  checkKnown(options.sentinelLogin ?? {}, "username password");
  for (const name of times) checkOptionalTime(name, options[name], 1, 3_600_000);
  for (const name of counts) checkCount(name, options[name] ?? 0, 0);
}

export function checkFilterSize({ capacity, errorRate = 0.01, trust }: FilterSize): void {
  checkCount("capacity", capacity, 1, 1e12);
  ensure(errorRate >= 1e-9 && errorRate < 1, "errorRate must be from 0.000000001 to under 1");
  checkOptionalTime("trust", trust, 1);
}

export function checkStaleness<T>(most: unknown, { probe }: CacheOptions<T>): void {
  if (most === undefined) return;
  checkTime("maxStaleness", most, 0);
  ensure(probe === undefined, "maxStaleness cannot hold beside a probe: a replica can lag");
}

export function checkCache<T>(prefix: string, options: CacheOptions<T>): void {
  checkName("prefix", prefix);
  checkKnown(
    options,
    "codec filter filterSource shards version ttl jitter stale early nullTtl lease settle " +
      "maxStaleness maxWait loadTimeout backoff refreshInline ownErrors probe",
  );
  const { codec, filter, filterSource, ttl, jitter, stale, settle, probe } = options;
  if (codec !== undefined) {
    const isCodec = typeof codec.encode === "function" && typeof codec.decode === "function";
    ensure(isCodec, "codec must have the functions encode and decode");
  }
  if (filter !== undefined) checkName("filter", filter);
  checkCount("shards", options.shards ?? 1, 1, 65_535);
  checkCount("version", options.version ?? 0, 0, 2 ** 32 - 1);
  checkOptionalTime("ttl", ttl, 1);
  checkOptionalTime("jitter", jitter, 0);
  ensure(jitter === undefined || ttl !== undefined, "jitter needs a ttl");
  if (stale !== Infinity) checkOptionalTime("stale", stale, 0);
  checkOptionalTime("early", options.early, 0);
  checkOptionalTime("nullTtl", options.nullTtl, 1, FIVE_MINUTES);
  checkOptionalTime("lease", options.lease, 1, 3_600_000);
  checkOptionalTime("settle", settle, 0);
  checkOptionalTime("maxWait", options.maxWait, 0);
  checkOptionalTime("loadTimeout", options.loadTimeout, 1);
  checkOptionalTime("backoff", options.backoff, 0, FIVE_MINUTES);
  for (const name of ["ownErrors", "probe"] as const) {
    ensure(["undefined", "function"].includes(typeof options[name]), `${name} must be a function`);
  }
  ensure(probe === undefined || Boolean(settle), "probe needs settle: a replica can lag");
  checkStaleness(options.maxStaleness, options);
  if (filterSource === undefined) return;
  ensure(filter !== undefined, "filterSource needs a filter");
  checkKnown(filterSource, "scan every capacity errorRate trust");
  ensure(typeof filterSource.scan === "function", "scan must be a function");
  checkTime("every", filterSource.every, 1);
  checkFilterSize(filterSource);
}
