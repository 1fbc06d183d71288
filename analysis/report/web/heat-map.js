// A row for each function, and a column for each rank or thread.

import { drawOnResize, FAINT_INK, INK, prepare } from "#canvas";
import { css, isDark } from "#colours";
import { checkbox, explain, make } from "#dom";
import { amount, count, percent, roundStep } from "#format";
import { Range, Zoom } from "#zoom";

/**
 * @import { State } from "#address"
 * @import { HeatMap, HeatRow } from "#data"
 * @import { Session } from "#session"
 */

const GROUPS = {
  activity: "Activity",
  function: "Function, with its library calls: work and waiting together",
};
/** The activity that belongs to no function. */
const CPU_WAITING = "waiting for a CPU";
/** Cells this wide show their values, and narrower ones than the second lose their borders. */
const NARROWEST_NUMBERED = 64;
const NARROWEST_BORDERED = 6;
/** With more columns than this there are no numbers to compare, so colour shows the difference. */
const FEW_COLUMNS = 12;
/** Differences are coloured against at least this part of a member's time, so noise stays pale. */
const LEAST_CONTRAST = 0.05;

export class Heat {
  /** @type {Map<HeatRow, HTMLCanvasElement>} */
  strips = new Map();
  axis = make("canvas");
  body = make("div");
  key = make("div", "key");

  /** @param {Session} session @param {HTMLElement} panel @param {HeatMap} map */
  constructor(session, panel, map) {
    this.session = session;
    this.map = map;
    this.range = new Range(map.columns.length);
    this.zoom = new Zoom([this.range], () => this.changed());
    this.showsDifference = map.columns.length > FEW_COLUMNS;
    this.largest = Math.max(...map.rows.map((row) => row.greatest));
    const activities = map.rows.filter(({ group }) => group === "activity");
    this.contrast = Math.max(
      LEAST_CONTRAST * activities.reduce((sum, row) => sum + row.mean, 0),
      ...map.rows.flatMap((row) => [row.greatest - row.mean, row.mean - row.least]),
    );

    this.mode = checkbox("Difference from the mean", this.showsDifference, (isOn) => {
      this.showsDifference = isOn;
      this.changed();
    });
    const many = map.columns.length > FEW_COLUMNS;
    const grouped = `Each column shows the greatest of ${count(Math.ceil(map.members / map.columns.length))}.`;
    const hint = make("p", "", many ? "Drag across a row to zoom. " : "");
    if (map.members > map.columns.length) hint.append(grouped);
    const headings = ["Min", "Mean", "Max"].map((text) => make("span", "figure", text));
    const noun = map.noun[0].toUpperCase() + map.noun.slice(1);
    const head = make("div", "row head", make("span", "label noun", noun), this.axis, ...headings);
    head.append(make("span", "figure", "Max at"));
    panel.append(
      make("h2", "", map.verdict),
      make("div", "tools", hint, this.key, this.mode, ...this.zoom.buttons),
      make("div", "heat", head, this.body),
    );
    drawOnResize(this.body, () => this.draw());
  }

  refresh() {
    this.strips.clear();
    const groups = Object.entries(GROUPS).flatMap(([group, title]) => {
      const rows = this.map.rows.filter(
        (row) => row.group === group && (group === "activity" || this.session.passes(row.function)),
      );
      rows.sort((a, b) => b.greatest - a.greatest);
      const heading = make("h3", "", title);
      if (group === "function" && this.map.rows.some(({ name }) => name === CPU_WAITING)) {
        heading.append(`, but not ${CPU_WAITING}`);
      }
      return rows.length > 0 ? [heading, ...rows.map((row) => this.render(row))] : [];
    });
    this.body.replaceChildren(...groups);
    if (this.session.matches && ![...this.strips.keys()].some((row) => row.group === "function")) {
      const reason = "is not among the largest or the most uneven functions, which this map holds";
      this.body.append(make("p", "message", this.session.whyEmpty(reason)));
    }
    // Tab stops at the first row, and the arrow keys lead to the others.
    for (const strip of [...this.strips.values()].slice(1)) strip.tabIndex = -1;
    this.draw();
  }

  changed() {
    this.draw();
    this.session.moved();
  }

  /** @returns {State} */
  save() {
    const isUsual = this.showsDifference === this.map.columns.length > FEW_COLUMNS;
    const colour = this.showsDifference ? "difference" : "amount";
    return { ...this.zoom.save(), colour: isUsual ? "" : colour };
  }

  /** @param {State} state */
  restore(state) {
    this.zoom.restore(state);
    const isMany = this.map.columns.length > FEW_COLUMNS;
    this.showsDifference = state.colour ? state.colour === "difference" : isMany;
    this.mode.input.checked = this.showsDifference;
  }

  /** @param {HeatRow} row */
  render(row) {
    const strip = make("canvas");
    this.strips.set(row, strip);
    const select = () => this.session.select(row.function);
    this.zoom.attach(strip, select);
    this.zoom.attachKeys(strip, row.name, select, (direction) => {
      const strips = [...this.strips.values()];
      strips[strips.indexOf(strip) + direction]?.focus();
    });
    explain(strip, (x) => {
      const column = this.columnAt(row, x, strip.clientWidth);
      const value = row.values[column];
      const difference = `${value < row.mean ? "below" : "above"} the mean of ${this.amount(row.mean)}`;
      return [
        this.map.columns[column].name,
        row.name,
        `${this.amount(value)}, ${percent(Math.abs(value - row.mean), row.mean)} ${difference}`,
      ];
    });
    const name = Object.assign(make("span", "label", row.name), { title: row.name });
    name.addEventListener("click", select);
    const figures = [row.least, row.mean, row.greatest].map((value) => this.amount(value));
    const cells = [...figures, row.holder].map((text) => make("span", "figure", text));
    return make("div", "row", name, strip, ...cells);
  }

  /** @param {number} value */
  amount(value) {
    return amount(value, this.session.events[this.session.event].isTime, this.largest);
  }

  /** Of the columns that share a pixel, the one that stands out most. @param {HeatRow} row @param {number} x @param {number} width */
  columnAt({ values, mean }, x, width) {
    const centre = this.showsDifference ? mean : 0;
    let best = this.range.at(x / width);
    const end = this.range.from + Math.floor(((x + 1) / width) * this.range.length);
    for (let column = best + 1; column < Math.min(end, this.range.to); column++) {
      if (Math.abs(values[column] - centre) > Math.abs(values[best] - centre)) best = column;
    }
    return best;
  }

  get palette() {
    return this.session.palettes[this.showsDifference ? "difference" : "amount"];
  }

  /** @param {HeatRow} row @param {number} value */
  colour(row, value) {
    const place = this.showsDifference
      ? 0.5 + (value - row.mean) / this.contrast / 2
      : value / this.largest;
    return this.palette[Math.round(place * (this.palette.length - 1))];
  }

  draw() {
    const scale = make("i");
    scale.style.background = `linear-gradient(to right, ${this.palette.map(css).join()})`;
    const end = this.amount(this.showsDifference ? this.contrast : this.largest);
    const [low, high] = this.showsDifference ? [`−${end}`, `+${end}`] : ["0", end];
    this.key.replaceChildren(low, scale, high);
    this.drawAxis();
    for (const [row, strip] of this.strips) this.drawStrip(row, strip);
  }

  /** @param {HeatRow} row @param {HTMLCanvasElement} strip */
  drawStrip(row, strip) {
    const { pen, width, height } = prepare(strip);
    const cells = Math.min(width, this.range.length);
    const step = width / cells;
    pen.textAlign = "center";
    for (let cell = 0; cell < cells; cell++) {
      const column = cells < width ? this.range.from + cell : this.columnAt(row, cell, width);
      const colour = this.colour(row, row.values[column]);
      const [left, right] = [Math.round(cell * step), Math.round((cell + 1) * step)];
      pen.fillStyle = css(colour);
      pen.fillRect(left, 0, right - left - Number(step >= NARROWEST_BORDERED), height - 1);
      if (step < NARROWEST_NUMBERED || row.values[column] === 0) continue;
      pen.fillStyle = isDark(colour) ? "white" : INK;
      pen.fillText(this.amount(row.values[column]), left + step / 2, height / 2);
    }
  }

  drawAxis() {
    const { pen, width, height } = prepare(this.axis);
    const { range } = this;
    const step = width / range.length;
    const room = pen.measureText(`${this.map.columns[range.to - 1].tick}0000`).width;
    const every = Math.max(1, roundStep(room / step));
    pen.fillStyle = FAINT_INK;
    for (let column = Math.ceil(range.from / every) * every; column < range.to; column += every) {
      const { tick } = this.map.columns[column];
      const [x, half] = [(column - range.from + 0.5) * step, pen.measureText(tick).width / 2];
      pen.fillText(tick, Math.max(0, Math.min(width - 2 * half, x - half)), height / 2 - 1);
      pen.fillRect(Math.floor(x), height - 4, 1, 4);
    }
  }
}
