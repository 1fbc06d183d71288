// A list of any length, of which only the rows in sight exist.

import { drawOnResize } from "#canvas";
import { make } from "#dom";

/** As `.row` in the style sheet. */
const ROW = 24;

export class Scroller {
  length = 0;
  rows = make("div");
  extent = make("div", "extent", this.rows);
  element = make("div", "scroller", this.extent);

  /** @param {(first: number, end: number) => HTMLElement[]} render */
  constructor(render) {
    this.render = render;
    this.element.tabIndex = 0;
    this.element.addEventListener("scroll", () => this.draw());
    drawOnResize(this.element, () => this.draw());
  }

  /** @param {number} length */
  show(length) {
    this.length = length;
    this.extent.style.height = `${length * ROW}px`;
    this.draw();
  }

  draw() {
    const { scrollTop, clientHeight } = this.element;
    const first = Math.floor(scrollTop / ROW);
    const end = Math.min(this.length, Math.ceil((scrollTop + clientHeight) / ROW));
    this.rows.style.translate = `0 ${first * ROW}px`;
    this.rows.replaceChildren(...this.render(first, end));
  }

  /** Moves a row to the middle. @param {number} index */
  centre(index) {
    this.element.scrollTop = index * ROW - this.element.clientHeight / 2;
    this.draw();
  }

  /** Scrolls as little as brings a row into sight. @param {number} index */
  approach(index) {
    const { scrollTop, clientHeight } = this.element;
    const least = (index + 1) * ROW - clientHeight;
    this.element.scrollTop = Math.min(index * ROW, Math.max(scrollTop, least));
    this.draw();
  }
}
