// The call tree from main down, with inlined calls and loops.

import { ROOT } from "#call-tree";
import { functionColumns } from "#rows";
import { TableView } from "#table";

/**
 * @import { Row } from "#rows"
 * @import { Session } from "#session"
 */

/** A row starts open with this part of the job, or on the way to this part of what was found. */
const OPEN = 0.1;
const OPEN_IN_SEARCH = 0.01;

/** @param {Session} session @param {HTMLElement} panel */
export function topDown(session, panel) {
  const hint = "Each row is called by, or lies inside, the row that it is indented under.";
  const columns = functionColumns(session, "total");
  const view = new TableView(session, panel, hint, columns, () => roots(session));
  view.table.absence = "has none of this event in the calls that the tree shows";
  return view;
}

/** With a search, only the paths to what it finds, and all that lies below. @param {Session} session */
function roots(session) {
  const { tree, event, found } = session;
  const weight = found ? tree.within(found, event) : tree.total[event];
  const inside = found && tree.outermost(found);
  const least = weight[ROOT] * (found ? OPEN_IN_SEARCH : OPEN);

  /** @param {number} parent @returns {Row[]} */
  const children = (parent) =>
    tree
      .children(parent)
      .filter((node) => weight[node] > 0)
      .map((node) => {
        const label = session.labels[tree.label[node]];
        const called = label.name === undefined ? session.functionOf(label) : undefined;
        return {
          name: session.nameOf(label),
          mark: label.kind === "inlined" ? "inlined" : undefined,
          kind: called?.kind,
          module: called?.module,
          function: label.function,
          at: label.at ?? called?.at ?? undefined,
          own: tree.own.map((column) => column[node]),
          total: tree.total.map((column) => column[node]),
          children: tree.firstChild[node] ? () => children(node) : undefined,
          startsOpen: weight[node] >= least && !inside?.[node],
        };
      });
  return children(ROOT);
}
