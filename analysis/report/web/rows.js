// The rows and columns of the tables.

import { kindColour } from "#colours";
import { make, swatch } from "#dom";
import { count, percent } from "#format";

/**
 * @import { Amounts, Kind, Line } from "#data"
 * @import { Session } from "#session"
 *
 * @typedef {object} Row
 * @property {string} name
 * @property {string} [mark] Such as `inlined`.
 * @property {Kind} [kind] For a function.
 * @property {number | null} function The one that it is, or lies in.
 * @property {Line} [at]
 * @property {number} [callee] For a caller, the function that it calls.
 * @property {string} [module]
 * @property {Amounts} own
 * @property {Amounts} total
 * @property {() => Row[]} [children]
 * @property {boolean} [startsOpen]
 *
 * @typedef {object} Column
 * @property {string} heading
 * @property {string} className
 * @property {(row: Row) => number | string} value What it is sorted by.
 * @property {(row: Row) => HTMLElement} cell
 */

/** A function with its amounts in the whole job. @param {Session} session @param {number} index @returns {Row} */
export function functionRow(session, index) {
  const { name, kind, module, at, own, total, isInlined } = session.functions[index];
  const mark = isInlined ? "inlined" : undefined;
  return { name, mark, kind, function: index, at: at ?? undefined, module, own, total };
}

/** The functions that the search finds, or else that the command line lets through. @param {Session} session */
export function functionRows(session) {
  return session.functions.flatMap(({ isListed }, index) =>
    (session.matches?.[index] ?? isListed) ? [functionRow(session, index)] : [],
  );
}

/** An amount and its share, over a bar of that length. @param {Session} session @param {number} value */
export function amountCell(session, value) {
  const cell = make("span", "amount");
  if (value > 0) {
    const text = session.amount(value, session.whole);
    cell.append(make("span", "", text), make("span", "", percent(value, session.whole)));
    cell.style.setProperty("--share", `${(100 * value) / session.whole}%`);
  }
  return cell;
}

/** @param {Session} session @param {"own" | "total"} side @returns {Column} */
export function amountColumn(session, side) {
  return {
    heading: side === "own" ? "Self" : "Total",
    className: "amount",
    value: (row) => row[side][session.event],
    cell: (row) => amountCell(session, row[side][session.event]),
  };
}

/** @param {string} heading @returns {Column} */
export function nameColumn(heading) {
  return {
    heading,
    className: "name",
    value: (row) => row.name,
    cell: ({ name, kind, mark }) => {
      const cell = make("span", "name", make("span", kind ? "" : "plain", name));
      cell.title = name;
      if (kind) cell.prepend(swatch(kindColour(kind)));
      if (mark) cell.append(make("small", "", mark));
      return cell;
    },
  };
}

/** @param {string} heading @param {(row: Row) => string} value @returns {Column} */
function minorColumn(heading, value) {
  return { heading, className: "minor", value, cell: (row) => make("span", "minor", value(row)) };
}

/** The usual columns, sorted by the first. @param {Session} session @param {"own" | "total"} lead */
export function functionColumns(session, lead) {
  /** @type {Column} */
  const samples = {
    heading: session.samplesName,
    className: "count",
    value: (row) => row[lead][session.samples],
    cell: (row) => make("span", "count", count(row[lead][session.samples])),
  };
  return [
    amountColumn(session, lead),
    amountColumn(session, lead === "own" ? "total" : "own"),
    nameColumn("Function"),
    minorColumn("Source", (row) => (row.kind && row.at?.text) ?? ""),
    minorColumn("Module", (row) => row.module ?? ""),
    samples,
  ];
}
