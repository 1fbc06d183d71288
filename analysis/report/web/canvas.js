// Drawing that stays sharp on dense screens.

export const INK = "#1b2430";
export const FAINT_INK = "#66717f";

/**
 * Clears a canvas, and returns a pen that counts in CSS pixels.
 * @param {HTMLCanvasElement} canvas
 */
export function prepare(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const pen = canvas.getContext("2d");
  if (!pen) throw new Error("this browser cannot draw");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `12px ${getComputedStyle(canvas).fontFamily}`;
  pen.textBaseline = "middle";
  return { pen, width, height };
}

const FEWEST_LETTERS = 3;

/**
 * As much of a name as fits. It loses its namespaces first, and then its end.
 * @param {CanvasRenderingContext2D} pen @param {string} name @param {number} room
 */
export function fit(pen, name, room) {
  let text = name;
  let width = pen.measureText(text).width;
  while (width > room && /^…?\w+::./.test(text)) {
    text = `…${text.slice(text.indexOf("::") + 2)}`;
    width = pen.measureText(text).width;
  }
  if (width <= room) return text;
  const letters = Math.floor((text.length * room) / width) - 2;
  return letters < FEWEST_LETTERS ? "" : `${text.replace(/^…/, "").slice(0, letters)}…`;
}

/** @param {HTMLElement} element @param {() => void} draw */
export function drawOnResize(element, draw) {
  new ResizeObserver(() => element.clientWidth > 0 && draw()).observe(element);
}
