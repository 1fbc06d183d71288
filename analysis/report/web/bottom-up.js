// Each function with its callers, and theirs.

import { ROOT } from "#call-tree";
import { functionColumns, functionRow, functionRows } from "#rows";
import { TableView } from "#table";

/**
 * @import { Row } from "#rows"
 * @import { Session } from "#session"
 *
 * One call of the top row's function, and how far up its stack a row has got.
 * @typedef {{call: number, isOutermost: boolean, reached: number}} Climb
 */

/** @param {Session} session @param {HTMLElement} panel */
export function bottomUp(session, panel) {
  const hint = "Open a function to see its callers, each with its part of that function's figures.";
  const rows = () =>
    functionRows(session).map((row) => ({ ...row, children: () => firstCallers(session, row) }));
  return new TableView(session, panel, hint, functionColumns(session, "own"), rows);
}

/** @param {Session} session @param {Row} row */
function firstCallers(session, row) {
  const tree = session.calls;
  const marked = session.callsOf((index) => index === row.function);
  const outermost = tree.outermost(marked);
  /** @type {Climb[]} */
  const climbs = [];
  tree.label.forEach((label, call) => {
    if (marked[label]) climbs.push({ call, isOutermost: outermost[call] === call, reached: call });
  });

  const rows = callers(session, climbs);
  const shown = amounts(session, climbs);
  const own = row.own.map((value, column) => value - shown.own[column]);
  const total = row.total.map((value, column) => value - shown.total[column]);
  if (total[session.samples] > 0 && session.labels.some(({ kind }) => kind === "rest")) {
    rows.push({ name: "[not shown]", function: null, own, total });
  }
  return rows;
}

/** @param {Session} session @param {Climb[]} climbs @returns {Row[]} */
function callers(session, climbs) {
  const tree = session.calls;
  /** @type {Map<number, Climb[]>} */
  const byCaller = new Map();
  for (const climb of climbs) {
    const reached = tree.parent[climb.reached];
    const caller = session.labels[tree.label[reached]].function;
    if (caller === null) continue;
    if (!byCaller.has(caller)) byCaller.set(caller, []);
    byCaller.get(caller)?.push({ ...climb, reached });
  }
  return [...byCaller].map(([caller, group]) => {
    const hasCallers = group.some(({ reached }) => tree.parent[reached] !== ROOT);
    const { call, reached } = group[0];
    const called = tree.path(call).find((node) => tree.parent[node] === reached) ?? call;
    return {
      ...functionRow(session, caller),
      callee: session.labels[tree.label[called]].function ?? undefined,
      ...amounts(session, group),
      children: hasCallers ? () => callers(session, group) : undefined,
    };
  });
}

/** A call that lies within another of the same function adds to self alone. @param {Session} session @param {Climb[]} climbs */
function amounts({ calls }, climbs) {
  const outermost = climbs.filter(({ isOutermost }) => isOutermost);
  return {
    own: calls.own.map((column) => climbs.reduce((sum, { call }) => sum + column[call], 0)),
    total: calls.total.map((column) => outermost.reduce((sum, { call }) => sum + column[call], 0)),
  };
}
