// The bar at the foot of the page: the chosen function, and the ways to it in other tabs.

import { button, make } from "#dom";

/**
 * @import { Line } from "#data"
 * @import { Session } from "#session"
 */

/**
 * @param {Session} session
 * @param {HTMLElement} bar
 * @param {string[]} tabs Those that the page has.
 * @param {(tab: string) => void} reveal
 */
export function showDetails(session, bar, tabs, reveal) {
  if (!session.selection) {
    const hint = tabs.includes("source")
      ? "Click a function anywhere to find its source and its callers."
      : "Click a function anywhere to see its figures.";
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
  const ways = [
    ["source", "Show source"],
    ["bottom-up", "Show callers"],
    ["flame", "Show in flame graph"],
  ].filter(([tab]) => tabs.includes(tab));
  const buttons = ways.map(([tab, text]) => button(text, () => reveal(tab)));
  if (tabs.includes("source")) offerSource(session, buttons[0], session.selection.at ?? at);
  bar.replaceChildren(title, make("p", "", facts.filter(Boolean).join("  ·  ")), ...buttons);
}

/** @param {Session} session @param {HTMLButtonElement} element @param {Line | null} at */
async function offerSource(session, element, at) {
  element.disabled = true;
  const file = at && (await session.sourceFiles).find(({ id }) => id === at.file);
  element.disabled = !file?.text.length;
  if (element.disabled) element.title = file?.warning ?? "The page holds no source for it.";
}

/** Goes to the short table that has this in its heading. @param {string} heading */
export function showTable(heading) {
  const headings = [...document.querySelectorAll(".answers:not([hidden]) h2")];
  const part = heading.toLowerCase();
  const table = headings.find((it) => it.textContent.toLowerCase().includes(part))?.parentElement;
  if (!table) return;
  table.tabIndex = -1;
  table.focus();
  table.scrollIntoView();
}

/** Lets the names in the summary's tables be chosen too. @param {Session} session */
export function linkAnswers(session) {
  const byName = new Map(session.functions.map(({ name }, index) => [name, index]));
  for (const cell of document.querySelectorAll(".answers td.name")) {
    cell.setAttribute("title", cell.textContent);
    const index = byName.get(cell.textContent.replace(/ \[inlined\]$/, ""));
    if (index === undefined) continue;
    cell.classList.add("link");
    cell.addEventListener("click", () => session.select(index));
  }
}
