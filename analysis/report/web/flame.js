// The flame graph: each call is a bar as wide as its time, under the bar of its caller.

import { indexIn } from "#address";
import { ROOT } from "#call-tree";
import { drawOnResize, fit, INK, prepare } from "#canvas";
import { CHANGES, changeColour, frameColour, KINDS, kindColour } from "#colours";
import { button, checkbox, explain, make, pointAt, swatch, takeKeys } from "#dom";
import { count, percent } from "#format";

/**
 * @import { State } from "#address"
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
  /** The bar that the keyboard is on. */
  cursor = ROOT;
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
    const colours = session.isNoise
      ? Object.entries(CHANGES).map(([name, change]) => [changeColour(change), name])
      : kinds.map((kind) => [kindColour(kind), KINDS[kind].name]);
    const keys = colours.map(([colour, name]) => make("li", "", swatch(colour), name));
    this.loops = checkbox("Loops", false, (isOn) => this.showLoops(isOn));
    this.loops.hidden = !session.hasLoops;
    const hint = session.isNoise
      ? "Colour is the change from A to B, and width the share of the run in the menu. Choose A to see what is gone."
      : "Each bar lies under its caller, and is as wide as its share. Click one to zoom.";
    const legend = make("ul", "legend", ...keys);
    const tools = make("div", "tools", make("p", "", hint), legend, this.loops, this.reset);
    panel.prepend(tools, this.viewport);

    explain(this.canvas, (x, y) => this.describe(this.barAt(x, y)));
    this.canvas.addEventListener("click", ({ offsetX, offsetY }) => {
      const bar = this.barAt(offsetX, offsetY);
      if (bar) this.choose(bar.node);
    });
    takeKeys(
      this.canvas,
      "Flame graph. The arrow keys move, Enter zooms in, minus zooms out and 0 resets.",
      {
        ArrowLeft: () => this.moveCursor(0, (row, at) => row[at - 1]),
        ArrowRight: () => this.moveCursor(0, (row, at) => row[at + 1]),
        ArrowUp: () => {
          this.cursor = this.tree.parent[this.cursor];
        },
        ArrowDown: () =>
          this.moveCursor(1, (row) =>
            row.find(({ node }) => this.tree.parent[node] === this.cursor),
          ),
        Enter: () => this.choose(this.cursor),
        "+": () => this.zoom(this.cursor),
        "-": () => this.zoom(this.tree.parent[this.focus]),
        0: () => this.zoom(ROOT),
      },
      () => this.showCursor(),
    );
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

  /** @returns {State} */
  save() {
    const hasLoops = this.tree !== this.session.calls;
    return { loops: hasLoops ? "on" : "", zoom: this.focus === ROOT ? "" : String(this.focus) };
  }

  /** @param {State} state */
  restore(state) {
    const before = this.focus;
    this.tree = state.loops ? this.session.tree : this.session.calls;
    this.loops.input.checked = Boolean(state.loops);
    this.focus = indexIn(state.zoom, this.tree.size) ?? ROOT;
    this.cursor = this.focus;
    if (this.focus !== before) this.show(this.focus);
  }

  /** Stays on the same call. Of one that is made in several loops, it takes the largest part. @param {boolean} isOn */
  showLoops(isOn) {
    const { tree, calls, event } = this.session;
    const merged = calls.fromOriginal ?? new Int32Array();
    let node = isOn ? ROOT : merged[this.focus];
    for (let part = 1; isOn && this.focus !== ROOT && part < tree.size; part++) {
      const isLarger = node === ROOT || tree.total[event][part] > tree.total[event][node];
      if (merged[part] === this.focus && isLarger) node = part;
    }
    this.tree = isOn ? tree : calls;
    this.cursor = node;
    this.zoom(node);
  }

  /** @param {number} node */
  choose(node) {
    const label = this.labelOf(node);
    this.session.select(label.function, label.at);
    this.cursor = node;
    this.zoom(node);
  }

  /** The cursor's row, and its place in that or -1. */
  findCursor() {
    const depth = this.tree.path(this.cursor).length - 1;
    return [depth, this.rows[depth]?.findIndex(({ node }) => node === this.cursor) ?? -1];
  }

  /** @param {number} down @param {(row: Bar[], at: number) => Bar | undefined} pick */
  moveCursor(down, pick) {
    const [depth, at] = this.findCursor();
    this.cursor = pick(this.rows[depth + down] ?? [], at)?.node ?? this.cursor;
  }

  showCursor() {
    if (this.findCursor()[1] < 0) this.cursor = this.focus;
    const [depth, at] = this.findCursor();
    const { scrollTop, clientHeight } = this.viewport;
    const least = (depth + 1) * ROW - clientHeight;
    this.viewport.scrollTop = Math.min(depth * ROW, Math.max(scrollTop, least));
    const top = depth * ROW - this.viewport.scrollTop;
    pointAt(this.canvas, { ...this.rows[depth][at], top, height: ROW });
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
    this.show(node);
    this.session.moved();
  }

  /** @param {number} node */
  show(node) {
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
        pen.fillStyle = isFound ? FOUND : this.colourOf(node);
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
  colourOf(node) {
    const { isNoise } = this.session;
    const label = this.labelOf(node);
    if (!isNoise) return frameColour(label, this.session.functionOf(label));
    const [after, before] = this.tree.total.map((column) => column[node]);
    const isNeutral = node === ROOT || isNoise[node];
    return changeColour(isNeutral ? 0 : (after - before) / Math.max(after, before));
  }

  /** @param {number} node */
  describeChange(node) {
    const { session } = this;
    const [after, before] = this.tree.total.map((column) => column[node]);
    const [size, sign] = [Math.abs(after - before), after < before ? "−" : "+"];
    const relative = before === 0 ? "new" : after === 0 ? "gone" : sign + percent(size, before);
    const noise = session.isNoise?.[node] ? ", within sampling noise" : "";
    /** @param {number} value */
    const text = (value) => session.amount(value, Math.max(after, before));
    return [
      session.nameOf(this.labelOf(node)),
      `Total ${text(before)} in A, ${text(after)} in B`,
      `Change ${sign}${text(size)} (${relative})${noise}`,
    ];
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
    if (session.isNoise) return this.describeChange(bar.node);
    const label = this.labelOf(bar.node);
    const owner = session.functionOf(label);
    const place = [(label.at ?? owner?.at)?.text, owner?.module];
    return [
      session.nameOf(label) + (label.kind === "inlined" ? " [inlined]" : ""),
      `Total ${session.share(tree.total[session.event][bar.node])}`,
      `Self ${session.share(tree.own[session.event][bar.node])}`,
      `${session.samplesName} ${count(tree.total[session.samples][bar.node])}`,
      place.filter(Boolean).join(", "),
    ];
  }
}
