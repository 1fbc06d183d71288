// A row for each thread, with time running to the right, coloured by function.

import { drawOnResize, FAINT_INK, prepare } from "#canvas";
import { css } from "#colours";
import { explain, make, swatch } from "#dom";
import { amount, count, percent, roundStep } from "#format";
import { isOffCpu, nodeOf, OTHER, Trace } from "#trace";
import { Range, Zoom } from "#zoom";

/**
 * @import { Timeline } from "#data"
 * @import { Session } from "#session"
 */

const TALLEST_ROW = 72;
const LOWEST_BORDERED = 6;
const NAME_HEIGHT = 16;
const TICK_SPACING = 90;
const FRAMES_IN_TIP = 8;

export class TimelineView {
  hasOneEvent = true;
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
    this.threads = new Range(timeline.rows.length);
    const zoom = new Zoom([this.time, this.threads], () => this.draw());
    const { deepest } = this.trace;
    this.depth = Object.assign(make("input"), {
      type: "range",
      min: 1,
      max: deepest,
      value: deepest,
    });
    this.depth.addEventListener("input", () => this.refresh());

    const hint = make("p", "", `Drag to zoom, down to steps of ${amount(timeline.step, true)}.`);
    if (this.trace.counts.some((count, cell) => count > 0 && isOffCpu(cell))) {
      hint.append(" Pale is off the CPU.");
    }
    if (this.trace.counts[0] > 0) hint.append(" White has no sample.");
    const sampled = timeline.rows.filter(({ hasCalls }) => !hasCalls).length;
    if (sampled < timeline.rows.length) hint.append(" Rows marked MPI show timed calls.");
    if (timeline.threads > sampled) {
      const shown = `${count(sampled)} of ${count(timeline.threads)}`;
      hint.append(` ${shown} threads are shown; hpprof --ranks and --threads choose others.`);
    }
    const depth = make("label", "", "Call depth", this.depth, this.depthName);
    this.plot = make("div", "plot", this.axis, this.names, this.picture);
    panel.append(make("div", "tools", hint, depth, ...zoom.buttons), this.plot, this.legend);

    zoom.attach(this.picture, (x, y) => {
      const { row, cell } = this.pointAt(x, y);
      if (timeline.rows[row].hasCalls) return;
      const drawn = cell ? this.trace.functionOf(cell) : OTHER;
      session.select(drawn === OTHER ? null : drawn);
    });
    explain(this.picture, (x, y) => this.describe(x, y));
    this.picture.addEventListener("wheel", (event) => {
      event.preventDefault();
      const [at, scale] = [event.offsetX / this.picture.clientWidth, event.deltaY < 0 ? 0.7 : 1.4];
      this.time.zoom(at - at * scale, at + (1 - at) * scale);
      zoom.changed();
    });
    drawOnResize(this.picture, () => this.draw());
  }

  refresh() {
    const depth = this.depth.valueAsNumber;
    this.depth.disabled = this.session.matches !== undefined;
    this.depthName.value = depth === this.trace.deepest ? "innermost" : String(depth);
    this.trace.colourAt(depth);
    this.draw();
  }

  draw() {
    this.plot.style.setProperty("--tallest", `${this.threads.length * TALLEST_ROW}px`);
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
      const row = this.threads.at(y / image.height);
      const colours = this.timeline.rows[row].hasCalls ? this.trace.callPixels : this.trace.pixels;
      for (let x = 0; row !== drawn && x < image.width; x++) {
        line[x] = colours[this.trace.rows[row][this.instantAt(row, x, image.width)]];
      }
      drawn = row;
      pixels.set(line, y * image.width);
    }
    pen.putImageData(image, 0, 0);
    const step = height / this.threads.length;
    for (let row = 1; row < this.threads.length && step >= LOWEST_BORDERED; row++) {
      pen.clearRect(0, Math.round(row * step) - 1, width, step >= NAME_HEIGHT ? 2 : 1);
    }
  }

  drawNames() {
    const { pen, width, height } = prepare(this.names);
    const { from, to, length } = this.threads;
    const step = height / length;
    const every = Math.max(1, roundStep(NAME_HEIGHT / step));
    pen.fillStyle = FAINT_INK;
    pen.textAlign = "right";
    for (let row = Math.ceil(from / every) * every; row < to; row += every) {
      const y = Math.max(6, Math.min(height - 6, (row - from + 0.5) * step));
      pen.fillText(this.timeline.rows[row].name, width - 8, y, width - 8);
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
    const rows = trace.rows.filter(
      (_, row) => row >= threads.from && row < threads.to && !this.timeline.rows[row].hasCalls,
    );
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
      const key = make("li", "", swatch(css(colour)), name, make("b", "", percent(share, whole)));
      key.addEventListener("click", () => this.session.select(index === OTHER ? null : index));
      return [key];
    });
    this.legend.replaceChildren(...keys);
  }

  /** The first of a pixel's instants that has a sample. @param {number} row @param {number} x @param {number} width */
  instantAt(row, x, width) {
    const last = this.time.at((x + 1) / width) - 1;
    let instant = this.time.at(x / width);
    while (instant < last && this.trace.rows[row][instant] === 0) instant++;
    return instant;
  }

  /** @param {number} instant */
  timeOf(instant) {
    return this.timeline.start + instant * this.timeline.step;
  }

  /** @param {number} x @param {number} y */
  pointAt(x, y) {
    const row = this.threads.at(y / this.picture.clientHeight);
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
