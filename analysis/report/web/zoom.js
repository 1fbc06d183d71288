// Zooming into a picture by dragging across it.

import { button, make } from "#dom";

/** A shorter drag is a click. */
const LEAST_DRAG = 5;

/** The whole items from `from` up to `to`, of `size`. */
export class Range {
  /** @param {number} size */
  constructor(size) {
    this.size = size;
    this.from = 0;
    this.to = size;
  }

  get length() {
    return this.to - this.from;
  }

  /** The item at a fraction of the way along. @param {number} fraction */
  at(fraction) {
    return this.from + Math.max(0, Math.min(this.length - 1, Math.floor(fraction * this.length)));
  }

  /** Moves to two fractions of the present range, which may lie outside it. @param {number} start @param {number} end */
  zoom(start, end) {
    const from = Math.floor(this.from + start * this.length);
    const length = Math.max(
      1,
      Math.min(this.size, Math.ceil(this.from + end * this.length) - from),
    );
    this.from = Math.max(0, Math.min(this.size - length, from));
    this.to = this.from + length;
  }

  reset() {
    this.from = 0;
    this.to = this.size;
  }
}

export class Zoom {
  /** @param {Range[]} ranges Across, and perhaps down. @param {() => void} draw */
  constructor(ranges, draw) {
    this.ranges = ranges;
    this.draw = draw;
    /** @param {string} text @param {Range[]} moved @param {(range: Range) => void} move */
    const control = (text, moved, move) =>
      button(text, () => {
        moved.forEach(move);
        this.changed();
      });
    this.buttons = [
      control("←", [ranges[0]], (range) => range.zoom(-0.5, 0.5)),
      control("→", [ranges[0]], (range) => range.zoom(0.5, 1.5)),
      control("Zoom out", ranges, (range) => range.zoom(-1, 2)),
      control("Reset zoom", ranges, (range) => range.reset()),
    ];
    for (const element of this.buttons) element.disabled = true;
  }

  changed() {
    const isWhole = this.ranges.every((range) => range.length === range.size);
    for (const element of this.buttons) element.disabled = isWhole;
    this.draw();
  }

  /**
   * @param {HTMLElement} picture
   * @param {(x: number, y: number) => void} click
   */
  attach(picture, click) {
    const band = make("div", "band");
    picture.addEventListener("pointerdown", (down) => {
      if (down.button !== 0) return;
      const frame = picture.getBoundingClientRect();
      /** @param {PointerEvent} now */
      const dragged = (now) => [
        between(down.clientX - frame.left, now.clientX - frame.left, frame.width),
        this.ranges[1] && between(down.clientY - frame.top, now.clientY - frame.top, frame.height),
      ];
      picture.setPointerCapture(down.pointerId);
      picture.onpointermove = (now) => {
        const [[left, right] = [0, 1], [top, bottom] = [0, 1]] = dragged(now);
        band.style.left = `${frame.left + left * frame.width}px`;
        band.style.top = `${frame.top + top * frame.height}px`;
        band.style.width = `${(right - left) * frame.width}px`;
        band.style.height = `${(bottom - top) * frame.height}px`;
        document.body.append(band);
      };
      picture.onpointerup = (up) => {
        const spans = dragged(up);
        if (!spans.some(Boolean)) return click(up.offsetX, up.offsetY);
        spans.forEach((span, axis) => {
          if (span) this.ranges[axis].zoom(...span);
        });
        this.changed();
      };
    });
    picture.addEventListener("lostpointercapture", () => {
      picture.onpointermove = null;
      picture.onpointerup = null;
      band.remove();
    });
  }
}

/**
 * What a drag covers, in fractions of `size`, unless it hardly moved this way.
 * @param {number} start @param {number} end @param {number} size
 * @returns {[number, number] | undefined}
 */
function between(start, end, size) {
  if (Math.abs(end - start) < LEAST_DRAG) return;
  return [Math.max(0, Math.min(start, end) / size), Math.min(1, Math.max(start, end) / size)];
}
