// Zooming into a picture by dragging across it, or with the keyboard.

import { button, make, pointAt, takeKeys } from "#dom";

/** A shorter drag is a click. */
const LEAST_DRAG = 5;
/** A drag across may drift up or down by so much, and keep every row. */
const MOST_DRIFT = 40;
/** An arrow key moves by at least this part of what is in sight. */
const KEY_STEP = 0.01;

/** The whole items from `from` up to `to`, of `size`. */
export class Range {
  /** @param {number} size */
  constructor(size) {
    this.size = size;
    this.from = 0;
    this.to = size;
    /** The item that the keyboard is on. */
    this.cursor = 0;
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

  /** Keeps its length. @param {number} items */
  shift(items) {
    const { length } = this;
    this.from = Math.max(0, Math.min(this.size - length, this.from + items));
    this.to = this.from + length;
  }

  /** Zooms about a fraction of the way along. @param {number} at @param {number} factor */
  scale(at, factor) {
    this.zoom(at - at * factor, at + (1 - at) * factor);
  }

  reset() {
    this.from = 0;
    this.to = this.size;
  }

  /** The items that the cursor covers. @returns {[from: number, to: number]} */
  get underCursor() {
    return [this.cursor, this.cursor + 1];
  }

  /** Where the cursor starts and ends, as fractions. It is brought into sight first. */
  placeCursor() {
    this.cursor = Math.max(this.from, Math.min(this.to - 1, this.cursor));
    return this.underCursor.map((item) =>
      Math.max(0, Math.min(1, (item - this.from) / this.length)),
    );
  }

  /** @param {number} direction 1 or -1. */
  moveCursor(direction) {
    const [from, to] = this.underCursor;
    const step = Math.ceil(KEY_STEP * this.length);
    const next = direction > 0 ? to - 1 + step : from - step;
    this.cursor = Math.max(0, Math.min(this.size - 1, next));
    this.shift(Math.min(0, this.cursor - this.from) + Math.max(0, this.cursor + 1 - this.to));
  }

  /** In fractions, since another event may have another number of items. */
  save() {
    const fractions = [this.from, this.to].map((item) => Number((item / this.size).toFixed(8)));
    return this.length === this.size ? "" : fractions.join("_");
  }

  restore(text = "") {
    const [from, to] = text.split("_").map((part) => Math.round(Number(part) * this.size));
    this.reset();
    if (from >= 0 && from < to && to <= this.size) Object.assign(this, { from, to });
  }
}

export class Zoom {
  /** @param {Range[]} ranges Across, and perhaps down. @param {() => void} draw Called after each change. */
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
      control("←", [ranges[0]], (range) => range.shift(-Math.ceil(range.length / 2))),
      control("→", [ranges[0]], (range) => range.shift(Math.ceil(range.length / 2))),
      control("Zoom out", ranges, (range) => range.zoom(-1, 2)),
      control("Reset zoom", ranges, (range) => range.reset()),
    ];
    for (const element of this.buttons) element.disabled = true;
  }

  changed() {
    this.enableButtons();
    this.draw();
  }

  enableButtons() {
    const isWhole = this.ranges.every((range) => range.length === range.size);
    for (const element of this.buttons) element.disabled = isWhole;
  }

  /** @returns {import("#address").State} */
  save() {
    return { zoom: this.ranges[0].save(), rows: this.ranges[1]?.save() };
  }

  /** @param {import("#address").State} state */
  restore(state) {
    this.ranges[0].restore(state.zoom);
    this.ranges[1]?.restore(state.rows);
    this.enableButtons();
  }

  /**
   * @param {HTMLElement} picture @param {string} name
   * @param {(x: number, y: number) => void} click
   * @param {(direction: number) => void} moveDown
   */
  attachKeys(picture, name, click, moveDown) {
    const [across, down] = this.ranges;
    const cursor = () => {
      const [[left, right], [top, bottom]] = [across.placeCursor(), down?.placeCursor() ?? [0, 1]];
      const { clientWidth: width, clientHeight: height } = picture;
      return {
        left: left * width,
        top: top * height,
        width: (right - left) * width,
        height: (bottom - top) * height,
      };
    };
    /** @param {() => void} move */
    const moving = (move) => () => {
      move();
      this.changed();
    };
    /** @param {number} factor */
    const scale = (factor) => moving(() => across.scale(across.placeCursor()[0], factor));
    const keys = {
      ArrowLeft: moving(() => across.moveCursor(-1)),
      ArrowRight: moving(() => across.moveCursor(1)),
      ArrowUp: moving(() => moveDown(-1)),
      ArrowDown: moving(() => moveDown(1)),
      "+": scale(0.5),
      "=": scale(0.5),
      "-": scale(2),
      0: moving(() => {
        for (const range of this.ranges) range.reset();
      }),
      Enter: () => {
        const { left, top, width, height } = cursor();
        click(left + width / 2, top + height / 2);
      },
    };
    const label = `${name}. The arrow keys move, plus and minus zoom, 0 resets and Enter selects.`;
    takeKeys(picture, label, keys, () => pointAt(picture, cursor()));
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
      const dragged = (now) => {
        const [across, drift] = [now.clientX - down.clientX, now.clientY - down.clientY];
        const isDown = this.ranges[1] && Math.abs(drift) > Math.min(MOST_DRIFT, Math.abs(across));
        return [
          between(down.clientX - frame.left, now.clientX - frame.left, frame.width),
          isDown
            ? between(down.clientY - frame.top, now.clientY - frame.top, frame.height)
            : undefined,
        ];
      };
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
