// A sortable table whose rows may open onto others.

import { button, make } from "#dom";
import { Scroller } from "#scroller";

/**
 * @import { State } from "#address"
 * @import { Column, Row } from "#rows"
 * @import { Session } from "#session"
 * @typedef {{row: Row, depth: number, isOpen: boolean, children?: Entry[]}} Entry
 */

/** Deep in a tree, rows move left so that the shallowest in sight is indented no more than this. */
const MOST_INDENT = 6;
/** Opening a row also opens a child that has more than this part of its total, and so on down. */
const DOMINANT = 0.5;
const NAMES = new Intl.Collator("en", { numeric: true });

export class Table {
  /** @type {Entry[]} */
  roots = [];
  /** @type {Entry[]} */
  shown = [];
  /** @type {Entry | undefined} */
  current;
  isReversed = false;
  /** Why something that a search finds may not be in it. */
  absence = "is not in this table";
  scroller = new Scroller((first, end) => this.render(this.shown.slice(first, end)));

  /**
   * @param {Session} session
   * @param {Column[]} columns
   * @param {(row: Row) => void} choose Called for a row that was clicked or moved to.
   */
  constructor(
    session,
    columns,
    choose = (row) => session.select(row.function, row.at, row.callee),
  ) {
    this.session = session;
    this.columns = columns;
    this.choose = choose;
    this.sortedBy = columns[0];
    this.headings = columns.map((column) => {
      const heading = button(column.heading, () => this.sortBy(column));
      heading.className = column.className;
      return heading;
    });
    const head = make("div", "row head", ...this.headings);
    this.element = make("div", "table", head, this.scroller.element);
    this.scroller.element.role = "tree";
    this.scroller.element.addEventListener("keydown", (event) => this.press(event));
  }

  /** @param {Row[]} rows */
  show(rows) {
    this.roots = entries(rows, 0);
    this.scroller.extent.dataset.why = this.session.whyEmpty(this.absence);
    this.update();
    const chosen = this.session.selection?.function;
    this.current = this.shown.find(({ row }) => row.kind && row.function === chosen);
    this.scroller.draw();
  }

  /** @returns {State} */
  save() {
    const column = this.columns.indexOf(this.sortedBy);
    return { sort: column > 0 ? this.sortedBy.heading : "", reversed: this.isReversed ? "on" : "" };
  }

  /** @param {State} state */
  restore(state) {
    this.sortedBy = this.columns.find(({ heading }) => heading === state.sort) ?? this.columns[0];
    this.isReversed = Boolean(state.reversed);
  }

  /** Makes the first such row current, and opens it. @param {(row: Row) => boolean} test */
  reveal(test) {
    const entry = this.shown.find(({ row }) => test(row));
    if (!entry) return;
    this.current = entry;
    if (!entry.isOpen) this.toggle(entry);
    this.scroller.centre(this.shown.indexOf(entry));
  }

  /** @param {Column} column */
  sortBy(column) {
    this.isReversed = column === this.sortedBy && !this.isReversed;
    this.sortedBy = column;
    this.scroller.element.scrollTop = 0;
    this.update();
    this.session.moved();
  }

  /** Numbers go from the largest, and names from A. @param {Entry[]} siblings */
  sorted(siblings) {
    const { value } = this.sortedBy;
    const { event } = this.session;
    return siblings.sort(({ row: a }, { row: b }) => {
      const [x, y] = [value(a), value(b)];
      const order = typeof x === "number" ? Number(y) - x : NAMES.compare(x, String(y));
      return (this.isReversed ? -order : order) || b.total[event] - a.total[event];
    });
  }

  update() {
    this.shown = [];
    const pending = [...this.sorted(this.roots)].reverse();
    for (let entry = pending.pop(); entry; entry = pending.pop()) {
      this.shown.push(entry);
      const children = entry.isOpen ? this.sorted(childrenOf(entry)) : [];
      for (let index = children.length - 1; index >= 0; index--) pending.push(children[index]);
    }
    const isText = this.shown[0] && typeof this.sortedBy.value(this.shown[0].row) === "string";
    const direction = isText === this.isReversed ? "descending" : "ascending";
    this.headings.forEach((heading, index) => {
      heading.dataset.sort = this.columns[index] === this.sortedBy ? direction : "";
    });
    this.element.classList.toggle("empty", this.shown.length === 0);
    this.scroller.show(this.shown.length);
  }

  /** @param {Entry} entry */
  toggle(entry) {
    entry.isOpen = !entry.isOpen;
    const { event } = this.session;
    /** @param {Entry} parent */
    const dominant = (parent) =>
      childrenOf(parent).find(({ row }) => row.total[event] > DOMINANT * parent.row.total[event]);
    for (let next = entry.isOpen && dominant(entry); next; next = dominant(next)) {
      next.isOpen = true;
    }
    this.update();
  }

  /** @param {Entry} entry */
  moveTo(entry) {
    this.current = entry;
    this.choose(entry.row);
    this.scroller.approach(this.shown.indexOf(entry));
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const { current, shown } = this;
    const index = current ? shown.indexOf(current) : -1;
    if (event.key === "ArrowDown" || event.key === "ArrowUp") {
      const next = shown[index + (event.key === "ArrowDown" ? 1 : -1)];
      if (next) this.moveTo(next);
    } else if (current && event.key === (current.isOpen ? "ArrowLeft" : "ArrowRight")) {
      this.toggle(current);
    } else {
      return;
    }
    event.preventDefault();
  }

  /** @param {Entry[]} inSight */
  render(inSight) {
    const shift = Math.max(0, Math.min(...inSight.map(({ depth }) => depth)) - MOST_INDENT);
    return inSight.map((entry) => {
      const { row, depth, isOpen } = entry;
      const element = make("div", "row", ...this.columns.map(({ cell }) => cell(row)));
      element.role = "treeitem";
      element.ariaLevel = String(depth + 1);
      element.ariaSelected = String(entry === this.current);
      element.style.setProperty("--depth", String(depth - shift));
      element.classList.toggle(
        "found",
        Boolean(row.kind && this.session.matches && this.session.passes(row.function)),
      );
      const opener = make("span", "opener");
      element.querySelector(".name")?.prepend(opener);
      const canOpen = row.children !== undefined && entry.children?.length !== 0;
      if (canOpen) element.ariaExpanded = String(isOpen);
      element.addEventListener("click", ({ target, detail }) => {
        if (canOpen && (target === opener || detail === 2)) this.toggle(entry);
        this.moveTo(entry);
      });
      return element;
    });
  }
}

/** @param {Row[]} rows @param {number} depth @returns {Entry[]} */
function entries(rows, depth) {
  return rows.map((row) => ({ row, depth, isOpen: row.startsOpen ?? false }));
}

/** @param {Entry} entry */
function childrenOf(entry) {
  entry.children ??= entries(entry.row.children?.() ?? [], entry.depth + 1);
  return entry.children;
}

/** A tab that is one table. */
export class TableView {
  /**
   * @param {Session} session @param {HTMLElement} panel @param {string} hint
   * @param {Column[]} columns @param {() => Row[]} rows
   */
  constructor(session, panel, hint, columns, rows) {
    this.table = new Table(session, columns);
    this.rows = rows;
    panel.append(make("div", "tools", make("p", "", hint)), this.table.element);
  }

  refresh() {
    this.table.show(this.rows());
  }

  save() {
    return this.table.save();
  }

  /** @param {State} state */
  restore(state) {
    this.table.restore(state);
  }

  /** @param {import("#session").Selection} selection */
  reveal(selection) {
    this.table.reveal((row) => row.function === selection.function);
  }
}
