// Each function once, wherever it was called from.

import { functionColumns, functionRows } from "#rows";
import { TableView } from "#table";

/** @param {import("#session").Session} session @param {HTMLElement} panel */
export function flat(session, panel) {
  const hint = "Each function once. Self is its own code, and total includes what it calls.";
  const columns = functionColumns(session, "own");
  return new TableView(session, panel, hint, columns, () => functionRows(session));
}
