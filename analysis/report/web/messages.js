// Who sends to whom, as a matrix of ranks, and how large the messages are.

import { drawOnResize, FAINT_INK, INK, prepare } from "#canvas";
import { css, isDark } from "#colours";
import { checkbox, explain, make, pointAt, takeKeys } from "#dom";
import { amount, count, percent, roundStep } from "#format";

/**
 * @import { State } from "#address"
 * @import { Messages } from "#data"
 * @import { Session } from "#session"
 */

/** Room for the ranks' numbers, above and to the left. */
const MARGIN = 44;
const NARROWEST_NUMBERED = 64;
const NARROWEST_BORDERED = 6;
/** The palette's first colours are too pale to tell a little from nothing. */
const PALEST = 0.15;

export class MessagesView {
  hasOneEvent = true;
  /** The cell that the keyboard is on. */
  cursor = { from: 0, to: 0 };
  picture = make("canvas", "matrix");
  key = make("div", "key");
  bars = make("div", "bars");
  chooser = make("select");

  /** @param {Session} session @param {HTMLElement} panel @param {Messages} data */
  constructor(session, panel, data) {
    this.palette = session.palettes.amount;
    this.data = data;
    this.side = Math.ceil(data.ranks / data.group);
    this.cells = new Map(data.cells.map((cell) => [cell[0] * this.side + cell[1], cell]));

    const changed = () => {
      this.refresh();
      session.moved();
    };
    this.mode = checkbox("Count messages", false, changed);
    const grouped = data.group > 1 ? ` A cell sums ${count(data.group)} ranks each way.` : "";
    const hint = make("p", "", `Rows send to columns. Collectives are not in it.${grouped}`);
    this.chooser.ariaLabel = "MPI function";
    const names = ["All functions", ...data.functions.map(({ name }) => name)];
    this.chooser.append(...names.map((name) => new Option(name)));
    this.chooser.addEventListener("change", changed);

    const matrix = [make("div", "tools", hint, this.key, this.mode), this.picture];
    const sizes = [make("div", "tools", this.chooser), this.bars];
    panel.append(
      make(
        "div",
        "messages",
        make("div", "", make("h2", "", "Traffic between ranks"), ...matrix),
        make("div", "", make("h2", "", "Message sizes"), ...sizes),
      ),
    );
    explain(this.picture, (x, y) => this.describe(x, y));
    /** @param {"from" | "to"} axis @param {number} by */
    const move = (axis, by) => () => {
      this.cursor[axis] = Math.max(0, Math.min(this.side - 1, this.cursor[axis] + by));
    };
    const keys = {
      ArrowUp: move("from", -1),
      ArrowDown: move("from", 1),
      ArrowLeft: move("to", -1),
      ArrowRight: move("to", 1),
    };
    takeKeys(this.picture, "Traffic between ranks. The arrow keys move.", keys, () => {
      const { step, cursor } = this;
      const [left, top] = [cursor.to, cursor.from].map((index) => MARGIN + index * step);
      pointAt(this.picture, { left, top, width: step, height: step });
    });
    drawOnResize(this.picture, () => this.drawMatrix());
  }

  get showsMessages() {
    return this.mode.input.checked;
  }

  /** @returns {State} */
  save() {
    const { selectedIndex, value } = this.chooser;
    return { count: this.showsMessages ? "on" : "", sizes: selectedIndex > 0 ? value : "" };
  }

  /** @param {State} state */
  restore(state) {
    this.mode.input.checked = Boolean(state.count);
    this.chooser.selectedIndex =
      1 + this.data.functions.findIndex(({ name }) => name === state.sizes);
  }

  refresh() {
    this.drawMatrix();
    this.drawSizes();
  }

  get step() {
    const { clientWidth, clientHeight } = this.picture;
    return (Math.min(clientWidth, clientHeight) - MARGIN) / this.side;
  }

  drawMatrix() {
    const { pen, width } = prepare(this.picture);
    if (width === 0) return;
    const { step, palette, data } = this;
    const field = this.showsMessages ? 2 : 3;
    const largest = data.cells.reduce((most, cell) => Math.max(most, cell[field]), 1);
    const text = this.showsMessages ? count : bytes;
    const first = Math.round(PALEST * palette.length);
    const scale = make("i");
    scale.style.background = `linear-gradient(to right, ${palette.slice(first).map(css).join()})`;
    this.key.replaceChildren("0", scale, text(largest));

    /** @param {number} index */
    const edge = (index) => Math.round(MARGIN + index * step);
    const gap = Number(step >= NARROWEST_BORDERED);
    pen.textAlign = "center";
    for (const cell of data.cells) {
      const [from, to] = cell;
      const colour =
        palette[first + Math.round((cell[field] / largest) * (palette.length - 1 - first))];
      pen.fillStyle = css(colour);
      const size = [edge(to + 1) - edge(to) - gap, edge(from + 1) - edge(from) - gap];
      pen.fillRect(edge(to), edge(from), size[0], size[1]);
      if (step < NARROWEST_NUMBERED) continue;
      pen.fillStyle = isDark(colour) ? "white" : INK;
      pen.fillText(text(cell[field]), edge(to + 0.5), edge(from + 0.5));
    }
    pen.fillStyle = pen.strokeStyle = FAINT_INK;
    const length = edge(this.side) - MARGIN;
    pen.strokeRect(MARGIN - 0.5, MARGIN - 0.5, length, length);
    const every = Math.max(1, roundStep(MARGIN / step));
    for (let index = 0; index < this.side; index += every) {
      pen.fillText(String(index * data.group), edge(index + 0.5), MARGIN - 10);
      pen.fillText(String(index * data.group), MARGIN / 2, edge(index + 0.5));
    }
  }

  drawSizes() {
    const { functions, classes } = this.data;
    const index = this.chooser.selectedIndex - 1;
    const chosen = index < 0 ? functions : [functions[index]];
    const counts = classes.map((_, size) => chosen.reduce((sum, it) => sum + it.messages[size], 0));
    const [whole, largest] = [counts.reduce((a, b) => a + b), Math.max(...counts)];
    const rows = counts.map((messages, size) => {
      const bar = make("i");
      bar.style.width = `${(100 * messages) / largest}%`;
      const figures = messages > 0 ? [count(messages), percent(messages, whole)] : ["", ""];
      const cells = figures.map((text) => make("span", "figure", text));
      return make("div", "size", make("span", "", classes[size]), make("div", "", bar), ...cells);
    });
    this.bars.replaceChildren(...rows);
  }

  /** @param {number} x @param {number} y */
  describe(x, y) {
    const [to, from] = [x, y].map((at) => Math.floor((at - MARGIN) / this.step));
    if (Math.min(from, to) < 0 || Math.max(from, to) >= this.side) return undefined;
    const { group, ranks } = this.data;
    /** @param {number} index */
    const name = (index) =>
      group > 1
        ? `ranks ${index * group}-${Math.min(ranks, (index + 1) * group) - 1}`
        : `rank ${index}`;
    const title = `From ${name(from)} to ${name(to)}`;
    const cell = this.cells.get(from * this.side + to);
    if (!cell) return [title, "No message was counted"];
    const [, , messages, total] = cell;
    return [
      title,
      `${count(messages)} messages, ${bytes(total)}`,
      `${bytes(total / messages)} each`,
    ];
  }
}

/** @param {number} number */
function bytes(number) {
  const text = amount(number, false);
  return /\d$/.test(text) ? `${text} B` : `${text}B`;
}
