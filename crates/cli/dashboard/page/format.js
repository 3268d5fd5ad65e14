// Numbers and names as people read them.

export const UNKNOWN = "–";

/** @type {(options: Intl.NumberFormatOptions) => (value: number) => string} */
const format = (options) => new Intl.NumberFormat("en", options).format;
export const whole = format({ maximumFractionDigits: 0 });
export const short = format({ notation: "compact", maximumSignificantDigits: 3 });
export const percent = format({ style: "percent", maximumFractionDigits: 1 });
export const finePercent = format({ style: "percent", maximumSignificantDigits: 2 });

/** @type {(value?: number) => string} */
export const rate = (value = 0) => (value < 10 ? short(Number(value.toFixed(2))) : whole(value));

/** @type {(prefix: string) => string} */
export const policyName = (prefix) => prefix || "(other keys)";

/** @type {(unixMs: number) => string} */
export const clock = (unixMs) => new Date(unixMs).toLocaleTimeString("en-GB");

/** @type {<T>(value: T | null, show: (value: T) => string) => string} */
export const ifKnown = (value, show) => (value === null ? UNKNOWN : show(value));

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.min(3, Math.floor(Math.log2(bytes || 1) / 10));
  return `${whole(bytes / 1024 ** power)} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

/**
 * Rounded down, in the largest unit that fits twice.
 *
 * @param {number} ms
 */
export function duration(ms) {
  /** @type {[string, number][]} */
  const units = [["d", 86400000], ["h", 3600000], ["min", 60000], ["s", 1000]];
  const [unit, length] = units.find(([, length]) => ms >= 2 * length) ?? ["ms", 1];
  return `${whole(Math.floor(ms / length))} ${unit}`;
}
