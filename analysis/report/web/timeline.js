// A row for each thread, with time running to the right, coloured by function.

import { indexIn } from "#address";
import { drawOnResize, FAINT_INK, prepare } from "#canvas";
import { css } from "#colours";
import { button, explain, make, swatch } from "#dom";
import { amount, count, percent, roundStep } from "#format";
import { isOffCpu, nodeOf, OTHER, Trace } from "#trace";
import { Range, Zoom } from "#zoom";

/**
 * @import { State } from "#address"
 * @import { Timeline, TimelineRow } from "#data"
 * @import { Session } from "#session"
 */

/** A row is so many times as tall as that of an idle thread. */
const BUSY_HEIGHT = 8;
const TALLEST_IDLE_ROW = 9;
const LOWEST_BORDERED = 6;
const NAME_HEIGHT = 16;
const TICK_SPACING = 90;
const FRAMES_IN_TIP = 8;

/** The rows, counted in the height of an idle one. */
class Rows extends Range {
  /** @param {TimelineRow[]} rows */
  constructor(rows) {
    const heights = rows.map(({ isIdle }) => (isIdle ? 1 : BUSY_HEIGHT));
    const rowOf = heights.flatMap((height, row) => Array(height).fill(row));
    super(rowOf.length);
    /** @type {number[]} */
    this.rowOf = rowOf;
    this.edges = [0];
    for (const height of heights) this.edges.push(this.edges[this.edges.length - 1] + height);
  }

  /** @returns {[number, number]} */
  get underCursor() {
    const row = this.rowOf[this.cursor];
    return [this.edges[row], this.edges[row + 1]];
  }

  /** @param {number} fraction */
  rowAt(fraction) {
    return this.rowOf[this.at(fraction)];
  }

  /** Takes in whole rows. @param {number} start @param {number} end */
  zoom(start, end) {
    super.zoom(start, end);
    this.from = this.edges[this.rowOf[this.from]];
    this.to = this.edges[this.rowOf[this.to - 1] + 1];
  }

  /** The rows in sight, with their places in a picture of this height. @param {number} height */
  inSight(height) {
    /** @param {number} row */
    const y = (row) => ((this.edges[row] - this.from) / this.length) * height;
    const rows = [...new Set(this.rowOf.slice(this.from, this.to))];
    return rows.map((row) => ({ row, top: y(row), height: y(row + 1) - y(row) }));
  }
}

export class TimelineView {
  picture = make("canvas", "picture");
  names = make("canvas", "names");
  axis = make("canvas", "axis");
  legend = make("ul", "legend");
  depthName = make("output");

  /** @param {Session} session @param {HTMLElement} panel @param {Timeline} timeline */
  constructor(session, panel, timeline) {
    this.session = session;
    this.timeline = timeline;
    this.trace = new Trace(session, timeline);
    this.time = new Range(timeline.instants);
    this.threads = new Rows(timeline.rows);
    const zoom = new Zoom([this.time, this.threads], () => {
      this.draw();
      session.moved();
    });
    this.zoom = zoom;
    const { deepest } = this.trace;
    this.depth = Object.assign(make("input"), {
      type: "range",
      min: 1,
      max: deepest,
      value: deepest,
    });
    this.depth.addEventListener("input", () => {
      this.refresh();
      session.moved();
    });

    const hint = make("p", "", `Drag to zoom, down to steps of ${amount(timeline.step, true)}.`);
    if (!session.events[session.event].isTime)
      hint.append(" Shares are of time, not of the count.");
    if (timeline.rows.some(({ isIdle }) => isIdle)) hint.append(" Thin rows are idle threads.");
    if (this.trace.counts.some((count, cell) => count > 0 && isOffCpu(cell))) {
      hint.append(" Pale is off the CPU.");
    }
    if (this.trace.counts[0] > 0) hint.append(" White has no sample.");
    const sampled = timeline.rows.filter(({ hasCalls }) => !hasCalls).length;
    if (sampled < timeline.rows.length) hint.append(" Rows marked MPI show timed calls.");
    if (timeline.threads > sampled) {
      const shown = `${count(sampled)} of ${count(timeline.threads)}`;
      hint.append(` ${shown} threads are shown, each the busiest of its neighbours;`);
      hint.append(" hpprof --ranks and --threads choose others.");
    }
    const depth = make("label", "", "Call depth", this.depth, this.depthName);
    this.plot = make("div", "plot", this.axis, this.names, this.picture);
    panel.append(make("div", "tools", hint, depth, ...zoom.buttons), this.plot, this.legend);

    /** @param {number} x @param {number} y */
    const select = (x, y) => {
      const { row, cell } = this.pointAt(x, y);
      if (cell === 0) this.select(OTHER);
      else if (timeline.rows[row].hasCalls) this.select(this.trace.called[cell - 1]);
      else this.select(this.trace.functionOf(cell));
    };
    zoom.attach(this.picture, select);
    zoom.attachKeys(this.picture, "Timeline", select, (down) => this.threads.moveCursor(down));
    explain(this.picture, (x, y) => this.describe(x, y));
    this.picture.addEventListener("wheel", (event) => {
      event.preventDefault();
      const { deltaX, deltaY, offsetX } = event;
      const width = this.picture.clientWidth;
      if (Math.abs(deltaX) >= Math.abs(deltaY)) {
        this.time.shift(
          Math.sign(deltaX) * Math.ceil((Math.abs(deltaX) / width) * this.time.length),
        );
      } else {
        this.time.scale(offsetX / width, deltaY < 0 ? 0.7 : 1.4);
      }
      zoom.changed();
    });
    drawOnResize(this.picture, () => this.draw());
  }

  /** @param {number} drawn A function, or `OTHER`. */
  select(drawn) {
    this.session.select(drawn === OTHER ? null : drawn);
  }

  /** @returns {State} */
  save() {
    const { value, max } = this.depth;
    return { ...this.zoom.save(), depth: value === max ? "" : value };
  }

  /** @param {State} state */
  restore(state) {
    this.zoom.restore(state);
    this.depth.valueAsNumber = indexIn(state.depth, this.trace.deepest) ?? this.trace.deepest;
  }

  refresh() {
    const depth = this.depth.valueAsNumber;
    this.depth.disabled = this.session.matches !== undefined;
    this.depthName.value = depth === this.trace.deepest ? "innermost" : String(depth);
    this.trace.colourAt(depth);
    this.draw();
  }

  draw() {
    this.plot.style.setProperty(
      "--tallest",
      `${Math.max(BUSY_HEIGHT, this.threads.length) * TALLEST_IDLE_ROW}px`,
    );
    this.drawLegend();
    this.drawPicture();
    this.drawNames();
    this.drawAxis();
  }

  drawPicture() {
    const { pen, width, height } = prepare(this.picture);
    if (width === 0 || height === 0) return;
    const image = pen.createImageData(this.picture.width, this.picture.height);
    const pixels = new Uint32Array(image.data.buffer);
    const line = new Uint32Array(image.width);
    for (let y = 0, drawn = -1; y < image.height; y++) {
      const row = this.threads.rowAt(y / image.height);
      const colours = this.timeline.rows[row].hasCalls ? this.trace.callPixels : this.trace.pixels;
      for (let x = 0; row !== drawn && x < image.width; x++) {
        line[x] = colours[this.trace.rows[row][this.instantAt(row, x, image.width)]];
      }
      drawn = row;
      pixels.set(line, y * image.width);
    }
    pen.putImageData(image, 0, 0);
    for (const { top, height: tall } of this.threads.inSight(height).slice(1)) {
      if (tall < LOWEST_BORDERED) continue;
      pen.clearRect(0, Math.round(top) - 1, width, tall >= NAME_HEIGHT ? 2 : 1);
    }
  }

  drawNames() {
    const { pen, width, height } = prepare(this.names);
    const { rows } = this.timeline;
    const every = Math.max(
      1,
      roundStep((NAME_HEIGHT * this.threads.length) / BUSY_HEIGHT / height),
    );
    const named = this.threads
      .inSight(height)
      .filter((place) => !rows[place.row].isIdle || place.height >= NAME_HEIGHT);
    pen.fillStyle = FAINT_INK;
    pen.textAlign = "right";
    for (let index = 0; index < named.length; index += every) {
      const { row, top, height: tall } = named[index];
      const y = Math.max(6, Math.min(height - 6, top + tall / 2));
      pen.fillText(rows[row].name, width - 8, y, width - 8);
    }
  }

  drawAxis() {
    const { pen, width, height } = prepare(this.axis);
    const [start, end] = [this.timeOf(this.time.from), this.timeOf(this.time.to)];
    const step = roundStep(((end - start) * TICK_SPACING) / width);
    pen.fillStyle = FAINT_INK;
    for (let time = Math.ceil(start / step) * step; time < end; time += step) {
      const x = Math.floor(((time - start) / (end - start)) * width);
      const text = seconds(time, step);
      pen.fillRect(x, 4, 1, height - 4);
      if (x + pen.measureText(text).width + 4 < width) pen.fillText(text, x + 4, height / 2);
    }
  }

  /** Each colour with its share of what is in sight. */
  drawLegend() {
    const { trace, time, threads } = this;
    const counts = new Uint32Array(trace.counts.length);
    const sampled = threads.inSight(1).filter(({ row }) => !this.timeline.rows[row].hasCalls);
    const rows = sampled.map(({ row }) => trace.rows[row]);
    for (const cells of rows) {
      for (let instant = time.from; instant < time.to; instant++) counts[cells[instant]]++;
    }
    /** @type {Map<number, number>} */
    const shares = new Map();
    counts.forEach((count, cell) => {
      if (count === 0 || cell === 0) return;
      const drawn = trace.colours.has(trace.functionOf(cell)) ? trace.functionOf(cell) : OTHER;
      shares.set(drawn, (shares.get(drawn) ?? 0) + count);
    });
    const whole = time.length * rows.length - counts[0];
    const keys = [...trace.colours].flatMap(([index, colour]) => {
      const share = shares.get(index);
      if (!share) return [];
      const name = make(
        "span",
        "",
        index === OTHER ? "others" : this.session.functions[index].name,
      );
      const key = button("", () => this.select(index));
      key.append(swatch(css(colour)), name, make("b", "", percent(share, whole)));
      return [make("li", "", key)];
    });
    this.legend.replaceChildren(...keys);
  }

  /**
   * The first of a pixel's instants, so that a row is as full as its thread was busy. Where samples
   * are rare, and would be missed, it is the first that has one.
   * @param {number} row @param {number} x @param {number} width
   */
  instantAt(row, x, width) {
    const { isIdle, hasCalls } = this.timeline.rows[row];
    let instant = this.time.at(x / width);
    if (hasCalls || (!isIdle && this.session.events[this.session.event].isTime)) return instant;
    const last = this.time.at((x + 1) / width) - 1;
    while (instant < last && this.trace.rows[row][instant] === 0) instant++;
    return instant;
  }

  /** @param {number} instant */
  timeOf(instant) {
    return this.timeline.start + instant * this.timeline.step;
  }

  /** @param {number} x @param {number} y */
  pointAt(x, y) {
    const row = this.threads.rowAt(y / this.picture.clientHeight);
    const instant = this.instantAt(row, x, this.picture.clientWidth);
    return { row, instant, cell: this.trace.rows[row][instant] };
  }

  /** @param {number} x @param {number} y */
  describe(x, y) {
    const { tree, labels } = this.session;
    const { row, instant, cell } = this.pointAt(x, y);
    const { name, detail, hasCalls } = this.timeline.rows[row];
    if (hasCalls) return [name, ...this.describeCall(row, instant), detail];
    const when = seconds(this.timeOf(instant), this.timeline.step);
    const title = `${name} at ${when}${isOffCpu(cell) ? ", off the CPU" : ""}`;
    if (cell === 0) return [title, detail, "No sample"];
    const path = tree.path(nodeOf(cell)).slice(1).reverse();
    const calls = path
      .map((node) => labels[tree.label[node]])
      .filter(({ kind }) => kind !== "loop");
    const frames = calls.map((label, up) => (up ? "← " : "") + this.session.nameOf(label));
    if (frames.length > FRAMES_IN_TIP) frames.splice(FRAMES_IN_TIP, Infinity, "← …");
    return [title, ...frames, detail];
  }

  /** Calls of one function that are less than a step apart show as one. @param {number} row @param {number} instant */
  describeCall(row, instant) {
    const cells = this.trace.rows[row];
    const cell = cells[instant];
    if (cell === 0) return ["No traced call"];
    let [first, after] = [instant, instant];
    while (cells[first - 1] === cell) first--;
    while (cells[after] === cell) after++;
    const [start, end] = [first, after].map((at) => seconds(this.timeOf(at), this.timeline.step));
    return [this.timeline.calls[cell - 1], `from ${start} to ${end}`];
  }
}

/** With the digits that tell steps apart. @param {number} nanoseconds @param {number} step */
function seconds(nanoseconds, step) {
  return `${(nanoseconds / 1e9).toFixed(Math.max(0, 9 - Math.floor(Math.log10(step))))} s`;
}
