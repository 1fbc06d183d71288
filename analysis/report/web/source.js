// Files and their hottest lines on the left, and one file's text on the right.

import { make } from "#dom";
import { amountCell, amountColumn, nameColumn } from "#rows";
import { Scroller } from "#scroller";
import { parseLine } from "#session";
import { Table } from "#table";

/**
 * @import { State } from "#address"
 * @import { Line, SampledLine, SourceFile } from "#data"
 * @import { Row } from "#rows"
 * @import { Selection, Session } from "#session"
 * @typedef {{number: number, code: string, sampled?: SampledLine}} Listed
 */

/** Stands in a listing for lines that were left out. @type {Listed} */
const GAP = { number: 0, code: "⋮" };

export class Source {
  /** @type {Listed[]} */
  listing = [];
  /** @type {Line | undefined} */
  current;
  path = make("p", "path");
  warning = make("p", "remark doubt");
  scroller = new Scroller((first, end) =>
    this.listing.slice(first, end).map((line) => this.render(line)),
  );

  /** @param {Session} session @param {HTMLElement} panel @param {SourceFile[]} files */
  constructor(session, panel, files) {
    this.session = session;
    this.files = files;
    const columns = [amountColumn(session, "own"), amountColumn(session, "total")];
    this.table = new Table(session, [...columns, nameColumn("File and line")], (row) => {
      session.select(row.function, row.at);
      if (row.at) this.goTo(row.at);
    });
    this.table.absence = "has no sampled line of source";
    const names = ["Self", "Total"].map((name) => make("span", "amount", name));
    const head = make("div", "row head", ...names, make("span", "number", "Line"), this.path);
    const text = make("div", "table listing", head, this.warning, this.scroller.element);
    const advice =
      "No source lines are known. Compile with -g, which does not slow the program, or install its debug files.";
    panel.append(
      files.length > 0
        ? make("div", "split", this.table.element, text)
        : make("p", "message", advice),
    );
  }

  refresh() {
    const { event } = this.session;
    const rows = this.files.flatMap((file) => this.fileRow(file) ?? []);
    rows.sort((a, b) => b.own[event] - a.own[event]);
    this.table.show(rows.map((row, place) => ({ ...row, startsOpen: place === 0 })));
    const start = this.current ?? rows[0]?.at;
    if (start) this.open(start);
  }

  /** @returns {State} */
  save() {
    const line = this.current && `${this.current.file}-${this.current.line}`;
    return { ...this.table.save(), line, search: this.session.query };
  }

  /** A new search leads away from the line that was open. @param {State} state */
  restore(state) {
    this.table.restore(state);
    const { query } = this.session;
    this.current = query && query !== state.search ? undefined : parseLine(state.line);
  }

  /** A caller's call, the line that was chosen, or else the function's hottest. @param {Selection} selection */
  reveal({ function: chosen, at, callee }) {
    const { functions, event } = this.session;
    const calls = this.files.flatMap((file) =>
      file.sampled
        .filter((line) => line.function === chosen && line.calls.includes(callee ?? -1))
        .map(({ line, total }) => ({ at: lineOf(file, line), total: total[event] })),
    );
    const [call] = calls.sort((a, b) => b.total - a.total);
    if (call) return this.goTo(call.at);
    const start = functions[chosen].at;
    const file = this.files.find(({ id }) => id === start?.file);
    const lines = file?.sampled.filter((line) => line.function === chosen) ?? [];
    const isStart = !at || (at.file === start?.file && at.line === start.line);
    const line = isStart && file && lines.length > 0 ? this.hottest(file, lines) : (at ?? start);
    if (line) this.goTo(line);
  }

  /** @param {Line} at */
  goTo(at) {
    this.open(at);
    this.session.moved();
  }

  /** @param {SourceFile} file @returns {Row | undefined} */
  fileRow(file) {
    const lines = file.sampled.filter((line) => this.session.passes(line.function));
    if (lines.length === 0) return;
    const children = () =>
      lines.map(({ line, own, total, function: owner }) => {
        const name = owner === null ? "" : this.session.functions[owner].name;
        const at = lineOf(file, line);
        return {
          name: `${line}  ${name.replace(/^(\w+::)+/, "")}`,
          function: owner,
          at,
          own,
          total,
        };
      });
    const { name, own, total } = file;
    return { name, function: null, at: this.hottest(file, lines), own, total, children };
  }

  /** @param {SourceFile} file @param {SampledLine[]} lines */
  hottest(file, lines) {
    const { event } = this.session;
    const found = lines.reduce((best, line) =>
      (line.own[event] - best.own[event] || line.total[event] - best.total[event]) > 0
        ? line
        : best,
    );
    return lineOf(file, found.line);
  }

  /** @param {Line} at */
  open(at) {
    const file = this.files.find(({ id }) => id === at.file);
    this.current = at;
    this.listing = file ? listing(file) : [];
    this.path.textContent = file?.path ?? at.text;
    this.warning.textContent = file ? file.warning : "The page holds no sampled line of this file.";
    this.scroller.show(this.listing.length);
    this.scroller.centre(this.listing.findIndex(({ number }) => number >= at.line));
  }

  /** @param {Listed} line */
  render({ number, code, sampled }) {
    const { session } = this;
    const own = sampled?.own[session.event] ?? 0;
    const total = sampled?.total[session.event] ?? 0;
    const place = make("span", "number", number ? String(number) : "");
    const amounts = [amountCell(session, own), amountCell(session, total)];
    const row = make("div", "row", ...amounts, place, make("code", "", code));
    row.ariaSelected = String(number === this.current?.line);
    // The root keeps lines of a few percent in sight beside one that has nearly everything.
    row.style.setProperty("--heat", String(Math.sqrt(own / (session.whole || 1))));
    return row;
  }
}

/** @param {SourceFile} file @param {number} line @returns {Line} */
function lineOf(file, line) {
  return { file: file.id, line, text: `${file.name}:${line}` };
}

/** The lines that have text or values. @param {SourceFile} file */
function listing(file) {
  const text = new Map(file.text);
  const values = new Map(file.sampled.map((sampled) => [sampled.line, sampled]));
  const numbers = [...new Set([...text.keys(), ...values.keys()])].sort((a, b) => a - b);
  return numbers.flatMap((number, index) => {
    const line = { number, code: text.get(number) ?? "", sampled: values.get(number) };
    return text.size > 0 && number > (numbers[index - 1] ?? 0) + 1 ? [GAP, line] : [line];
  });
}
