// Figures as text.

const WHOLE = new Intl.NumberFormat("en");
const SHORT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {Duration} duration */
export const seconds = (duration) => duration.secs + duration.nanos / 1e9;

/** @param {number} value */
export const whole = (value) => WHOLE.format(value);

/** @param {number} value */
export const short = (value) => SHORT.format(Math.round(value * 10) / 10);

/** @type {(count: number, one: string, many?: string) => string} */
export const counted = (count, one, many = `${one}s`) => `${short(count)} ${count === 1 ? one : many}`;

/** @param {number} value */
export function bytes(value) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(value, 1)) / 3));
  return `${Number((value / 1000 ** power).toPrecision(3))} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

/** @type {(value: number, unit: LagUnit) => string} */
export const lagOf = (value, unit) => (unit === "bytes" ? bytes(value) : counted(value, "record"));

/** @param {number} share */
export const percent = (share) => `${Math.round(share * 100)}%`;

/**
 * A message without its places in the program's source, which are for its author.
 * @param {string} message
 */
export const plain = (message) => message.replace(/ at [^`"\n]*?\.rs:\d+/g, "");

/** @param {number} secs */
export function time(secs) {
  if (secs === 0) return "0";
  const [scale, unit] = secs < 1e-3 ? [1e6, "µs"] : secs < 1 ? [1e3, "ms"] : [1, "s"];
  return `${Number((secs * scale).toPrecision(3))} ${unit}`;
}

/** @param {number} secs */
export function age(secs) {
  const [days, hours, minutes] = [secs / 86400, (secs / 3600) % 24, (secs / 60) % 60].map(Math.floor);
  if (days) return `${days} d ${hours} h`;
  if (hours) return `${hours} h ${minutes} min`;
  return minutes ? `${minutes} min` : `${Math.floor(secs)} s`;
}

/**
 * The least round number that is at least this one.
 * @param {number} value
 */
export function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 5].find((step) => step * power >= value) ?? 10);
}
