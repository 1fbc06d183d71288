/** @import { FunctionData, Kind, Label, Rgb } from "#data" */

/**
 * The hues are those of the summary's bar.
 * @type {Record<Kind, {name: string, hue: number, saturation: number}>}
 */
export const KINDS = {
  program: { name: "program", hue: 208, saturation: 72 },
  mpi: { name: "MPI", hue: 30, saturation: 96 },
  openmp: { name: "OpenMP", hue: 268, saturation: 62 },
  io: { name: "I/O", hue: 135, saturation: 48 },
  system: { name: "system", hue: 215, saturation: 10 },
};

const LIGHTNESS = 74;

/** @param {Kind} kind */
export function kindColour(kind) {
  return `hsl(${KINDS[kind].hue} ${KINDS[kind].saturation}% ${LIGHTNESS}%)`;
}

/**
 * A shade of its kind that is the same wherever the function appears, paler for what is no call.
 * @param {Label} label @param {FunctionData | undefined} owner
 */
export function frameColour(label, owner) {
  if (!owner) return "#e3e7ec";
  let hash = 0;
  for (const letter of owner.name) hash = (hash * 31 + letter.charCodeAt(0)) % 1009;
  const { hue, saturation } = KINDS[owner.kind];
  const lightness = LIGHTNESS + (hash % 7) + (label.kind === "call" ? -1 : 9);
  return `hsl(${hue + (hash % 17) - 10} ${saturation}% ${lightness}%)`;
}

export const CHANGES = { less: -1, "within noise": 0, more: 1 };

/** Blue for less and red for more. @param {number} change From -1 to 1. */
export function changeColour(change) {
  if (change === 0) return "#e3e7ec";
  return `hsl(${change < 0 ? 212 : 6} 85% ${90 - 24 * Math.abs(change)}%)`;
}

/** @param {Rgb} rgb */
export function css(rgb) {
  return `rgb(${rgb.join(" ")})`;
}

/** @param {Rgb} rgb */
export function isDark([red, green, blue]) {
  return 0.3 * red + 0.59 * green + 0.11 * blue < 140;
}

/** @param {Rgb} rgb @param {number} whiteness @returns {Rgb} */
export function paler([red, green, blue], whiteness) {
  /** @param {number} value */
  const mix = (value) => Math.round(value + (255 - value) * whiteness);
  return [mix(red), mix(green), mix(blue)];
}
