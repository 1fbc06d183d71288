// Numbers for people to read.

/** @typedef {[least: number, divisor: number, suffix: string][]} Units */

/** @type {Units} */
const TIMES = [
  [3.6e13, 3.6e12, " h"],
  [1e8, 1e9, " s"],
  [1e6, 1e6, " ms"],
  [0, 1e3, " µs"],
];

/** @type {Units} */
const COUNTS = [
  [1e13, 1e12, " T"],
  [1e10, 1e9, " G"],
  [1e7, 1e6, " M"],
  [0, 1, ""],
];

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });

/** @param {number} number */
export function count(number) {
  return WHOLE.format(number);
}

/**
 * Nanoseconds or events, in the unit that suits `largest`, so that a column's digits line up.
 * @param {number} value @param {boolean} isTime @param {number} largest
 */
export function amount(value, isTime, largest = value) {
  const units = isTime ? TIMES : COUNTS;
  const [, divisor, suffix] = units.find(([least]) => largest >= least) ?? units[0];
  const size = largest / divisor;
  if (suffix === "" || size >= 1e4) return count(value / divisor) + suffix;
  const decimals = size >= 1e3 || (isTime && divisor < 1e9) ? 1 : size < 1 ? 3 : 2;
  const text = (value / divisor).toFixed(decimals);
  return (value > 0 && Number(text) === 0 ? `<${text.slice(0, -1)}1` : text) + suffix;
}

/** @param {number} part @param {number} whole */
export function percent(part, whole) {
  const share = whole > 0 ? (100 * part) / whole : 0;
  return share > 0 && share < 0.05 ? "<0.1%" : `${share.toFixed(1)}%`;
}

/** The least of 1, 2, 5, 10, 20, … and of their tenths that reaches `least`. @param {number} least */
export function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
}
