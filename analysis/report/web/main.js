// Starts the page, and keeps the tab in front up to date.

import { bottomUp } from "#bottom-up";
import { ROOT } from "#call-tree";
import { unpack } from "#data";
import { linkAnswers, showDetails } from "#details";
import { byId } from "#dom";
import { Flame } from "#flame";
import { flat } from "#flat";
import { count, percent } from "#format";
import { Heat } from "#heat-map";
import { MessagesView } from "#messages";
import { Session } from "#session";
import { Source } from "#source";
import { TimelineView } from "#timeline";
import { topDown } from "#top-down";

/** @import { View } from "#session" */

const SEARCH_DELAY_MS = 120;

const session = new Session(await unpack("profile"), await unpack("palettes"));
const links = [...byId("tabs", HTMLElement).querySelectorAll("a")];
const search = byId("search", HTMLInputElement);
const events = byId("event", HTMLSelectElement);

/** @type {Record<string, (panel: HTMLElement) => Promise<View>>} */
const builders = {
  flame: async (panel) => new Flame(session, panel),
  "top-down": async (panel) => topDown(session, panel),
  "bottom-up": async (panel) => bottomUp(session, panel),
  flat: async (panel) => flat(session, panel),
  source: async (panel) => new Source(session, panel, await unpack("source")),
  ranks: async (panel) => new Heat(session, panel, await unpack("ranks")),
  threads: async (panel) => new Heat(session, panel, await unpack("threads")),
  messages: async (panel) => new MessagesView(session, panel, await unpack("messages")),
  timeline: async (panel) => new TimelineView(session, panel, await unpack("timeline")),
};
/** Each tab is built when it is first shown. @type {Map<string, Promise<View>>} */
const views = new Map();
/** Those that have seen the present event and search keep their state. @type {Set<View>} */
const upToDate = new Set();

/** Shows the tab that the address names. */
async function showTab() {
  const front =
    links.find((link) => link.hash === location.hash) ??
    links.find((link) => "opening" in link.dataset) ??
    links[0];
  /** @param {HTMLAnchorElement} link */
  const panelOf = (link) => byId(`panel-${link.hash.slice(1)}`, HTMLElement);
  for (const link of links) {
    link.ariaCurrent = String(link === front);
    panelOf(link).hidden = link !== front;
  }
  const name = front.hash.slice(1);
  const building = views.get(name) ?? builders[name](panelOf(front));
  views.set(name, building);
  const view = await building;
  if (!upToDate.has(view)) view.refresh();
  upToDate.add(view);
  events.disabled = view.hasOneEvent ?? false;
  events.selectedIndex = view.hasOneEvent ? 0 : session.event;
  return view;
}

/** @param {string} tab */
async function reveal(tab) {
  location.hash = tab;
  if (session.selection && !session.passes(session.selection.function)) searchFor("");
  const view = await showTab();
  if (session.selection) view.reveal?.(session.selection);
}

/** @param {string} query */
function searchFor(query) {
  search.value = query;
  session.search(query);
}

function searchResult() {
  const { found, matches } = session;
  if (!found || !matches) return "";
  const functions = matches.filter(Boolean).length;
  if (functions === 0) return "No function matches";
  const share = percent(session.tree.within(found, session.event)[ROOT], session.whole);
  return `${count(functions)} found, ${share} with what ${functions === 1 ? "it calls" : "they call"}`;
}

const updateDetails = () => showDetails(session, byId("details", HTMLElement), reveal);
session.addEventListener("select", updateDetails);
session.addEventListener("change", () => {
  upToDate.clear();
  byId("found", HTMLOutputElement).value = searchResult();
  updateDetails();
  showTab();
});

events.append(...session.events.map(({ name }) => new Option(name)));
events.hidden = session.events.length < 2;
events.addEventListener("change", () => session.choose(events.selectedIndex));

let typing = 0;
search.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(() => session.search(search.value), SEARCH_DELAY_MS);
});
addEventListener("keydown", (event) => {
  if (event.key === "Escape" && session.matches) searchFor("");
  if (event.key !== "/" || event.target === search) return;
  event.preventDefault();
  search.focus();
});
addEventListener("hashchange", showTab);

byId("fallback", HTMLElement).remove();
linkAnswers(session);
// A browser may have kept the search box's text over a reload.
searchFor(search.value);
