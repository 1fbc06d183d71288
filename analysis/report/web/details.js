// The bar at the foot of the page: the chosen function, and the ways to it in other tabs.

import { button, make } from "#dom";

/** @import { Session } from "#session" */

/**
 * @param {Session} session
 * @param {HTMLElement} bar
 * @param {(tab: string) => void} reveal
 */
export function showDetails(session, bar, reveal) {
  if (!session.selection) {
    const hint = "Click a function anywhere to find its source and its callers.";
    return bar.replaceChildren(make("p", "", session.omission ?? hint));
  }
  const { name, signature, module, at, own, total } = session.functions[session.selection.function];
  const title = make(
    "b",
    "",
    signature.startsWith(name.split("<")[0]) && !name.includes("[OpenMP") ? signature : name,
  );
  title.title = signature;
  const facts = [
    `self ${session.share(own[session.event])}`,
    `total ${session.share(total[session.event])}`,
    at?.text,
    module,
  ];
  const source = button("Show source", () => reveal("source"));
  source.disabled = !at && !session.selection.at;
  bar.replaceChildren(
    title,
    make("p", "", facts.filter(Boolean).join("  ·  ")),
    source,
    button("Show callers", () => reveal("bottom-up")),
    button("Show in flame graph", () => reveal("flame")),
  );
}

/** Lets the names in the summary's tables be chosen too. @param {Session} session */
export function linkAnswers(session) {
  const byName = new Map(session.functions.map(({ name }, index) => [name, index]));
  for (const cell of document.querySelectorAll(".answers td.name")) {
    const index = byName.get(cell.textContent.replace(/ \[inlined\]$/, ""));
    if (index === undefined) continue;
    cell.classList.add("link");
    cell.addEventListener("click", () => session.select(index));
  }
}
