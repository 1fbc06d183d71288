// The flame graph: each call is a bar as wide as its time, under the bar of its caller.

import { ROOT } from "#call-tree";
import { drawOnResize, fit, INK, prepare } from "#canvas";
import { frameColour, KINDS, kindColour } from "#colours";
import { button, checkbox, explain, make, swatch } from "#dom";
import { count } from "#format";

/**
 * @import { Selection, Session } from "#session"
 * @typedef {{node: number, left: number, width: number}} Bar
 */

const ROW = 22;
const NARROWEST = 0.5;
const NARROWEST_NAMED = 30;
const FOUND = "#f48fd0";
/** Callers left in sight above a bar that was zoomed to. */
const CALLERS_IN_SIGHT = 3;

/** Rows whose first bar has this part of the width are the trunk. */
const TRUNK = 0.8;
const LONGEST_TRUNK = 10;

export class Flame {
  focus = ROOT;
  /** @type {Bar[][]} */
  rows = [];
  canvas = make("canvas");
  extent = make("div", "", this.canvas);
  viewport = make("div", "flame", this.extent);
  reset = button("Reset zoom", () => this.zoom(ROOT));

  /** @param {Session} session @param {HTMLElement} panel */
  constructor(session, panel) {
    this.session = session;
    this.tree = session.calls;
    this.found = session.found;
    const kinds = [...new Set(session.functions.map(({ kind }) => kind))].sort();
    const keys = kinds.map((kind) => make("li", "", swatch(kindColour(kind)), KINDS[kind].name));
    const loops = checkbox("Loops", false, (isOn) => {
      this.tree = isOn ? session.tree : session.calls;
      this.zoom(ROOT);
    });
    loops.hidden = !session.hasLoops;
    const hint = "Each bar lies under its caller, and is as wide as its share. Click one to zoom.";
    const legend = make("ul", "legend", ...keys);
    const tools = make("div", "tools", make("p", "", hint), legend, loops, this.reset);
    panel.prepend(tools, this.viewport);

    explain(this.canvas, (x, y) => this.describe(this.barAt(x, y)));
    this.canvas.addEventListener("click", ({ offsetX, offsetY }) => {
      const bar = this.barAt(offsetX, offsetY);
      if (!bar) return;
      const label = this.labelOf(bar.node);
      session.select(label.function, label.at);
      this.zoom(bar.node);
    });
    this.viewport.addEventListener("scroll", () => this.draw());
    drawOnResize(this.viewport, () => this.refresh());
    this.refresh();
    // A deep graph opens where it starts to branch.
    const trunk = this.rows.findIndex(([{ width }]) => width < TRUNK * this.viewport.clientWidth);
    this.viewport.scrollTop = trunk > LONGEST_TRUNK ? (trunk - CALLERS_IN_SIGHT) * ROW : 0;
  }

  refresh() {
    this.found = this.session.found;
    this.reset.disabled = this.focus === ROOT;
    this.layOut();
    this.extent.style.height = `${this.rows.length * ROW}px`;
    this.canvas.style.height = `${Math.min(this.viewport.clientHeight, this.rows.length * ROW)}px`;
    this.draw();
  }

  /** Zooms to the function's largest call. @param {Selection} selection */
  reveal(selection) {
    const marked = this.session.callsOf((index) => index === selection.function);
    const total = this.tree.total[this.session.event];
    let largest = ROOT;
    this.tree.label.forEach((label, node) => {
      if (marked[label] && (largest === ROOT || total[node] > total[largest])) largest = node;
    });
    this.zoom(largest);
    this.viewport.parentElement?.scrollTo(0, 0);
  }

  /** @param {number} node */
  zoom(node) {
    this.focus = node;
    this.refresh();
    this.viewport.scrollTop = (this.tree.path(node).length - 1 - CALLERS_IN_SIGHT) * ROW;
  }

  layOut() {
    const { tree } = this;
    const total = tree.total[this.session.event];
    const width = this.viewport.clientWidth;
    const scale = width / total[this.focus];
    this.rows = tree.path(this.focus).map((node) => [{ node, left: 0, width }]);
    for (const row of this.rows) {
      if (row !== this.rows.at(-1)) continue;
      /** @type {Bar[]} */
      const below = [];
      for (let { node, left } of row) {
        const children = tree.children(node).filter((child) => total[child] * scale >= NARROWEST);
        for (const child of children.sort((a, b) => total[b] - total[a])) {
          below.push({ node: child, left, width: total[child] * scale });
          left += total[child] * scale;
        }
      }
      if (below.length > 0) this.rows.push(below);
    }
  }

  draw() {
    const { pen, height } = prepare(this.canvas);
    const top = this.viewport.scrollTop;
    const focusDepth = this.tree.path(this.focus).length - 1;
    const end = Math.min(this.rows.length, (top + height) / ROW);
    const font = pen.font;
    for (let depth = Math.floor(top / ROW); depth < end; depth++) {
      const y = depth * ROW - top;
      for (const { node, left, width } of this.rows[depth]) {
        const label = this.labelOf(node);
        const isFound = this.found?.[this.tree.label[node]];
        pen.globalAlpha = depth < focusDepth || isFound === false ? 0.45 : 1;
        pen.fillStyle = isFound ? FOUND : frameColour(label, this.session.functionOf(label));
        pen.fillRect(left, y, width > 2 ? width - 1 : width, ROW - 1);
        if (width < NARROWEST_NAMED) continue;
        pen.globalAlpha = Math.sqrt(pen.globalAlpha);
        pen.fillStyle = INK;
        pen.font = label.kind === "inlined" ? `italic ${font}` : font;
        const name = this.session.nameOf(label);
        const marked = `${name} [inlined]`;
        const isMarked = label.kind === "inlined" && pen.measureText(marked).width < width - 10;
        pen.fillText(isMarked ? marked : fit(pen, name, width - 10), left + 5, y + ROW / 2);
      }
    }
  }

  /** @param {number} node */
  labelOf(node) {
    return this.session.labels[this.tree.label[node]];
  }

  /** @param {number} x @param {number} y */
  barAt(x, y) {
    const row = this.rows[Math.floor((y + this.viewport.scrollTop) / ROW)];
    return row?.find(({ left, width }) => left <= x && x < left + width);
  }

  /** @param {Bar | undefined} bar */
  describe(bar) {
    if (!bar) return;
    const { session, tree } = this;
    const label = this.labelOf(bar.node);
    const owner = session.functionOf(label);
    const place = [(label.at ?? owner?.at)?.text, owner?.module];
    return [
      session.nameOf(label) + (label.kind === "inlined" ? " [inlined]" : ""),
      `Total ${session.share(tree.total[session.event][bar.node])}`,
      `Self ${session.share(tree.own[session.event][bar.node])}`,
      `Samples ${count(tree.total[session.samples][bar.node])}`,
      place.filter(Boolean).join(", "),
    ];
  }
}
