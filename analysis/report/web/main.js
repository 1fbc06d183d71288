// Starts the page, and keeps the tab in front up to date.

import { Address } from "#address";
import { bottomUp } from "#bottom-up";
import { ROOT } from "#call-tree";
import { hasPart, unpack } from "#data";
import { linkAnswers, showDetails, showTable } from "#details";
import { byId, hideTip, make } from "#dom";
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
const address = new Address();
const links = [...byId("tabs", HTMLElement).querySelectorAll("a")];
const search = byId("search", HTMLInputElement);
const events = byId("event", HTMLSelectElement);

/** @type {Record<string, (panel: HTMLElement) => Promise<View>>} */
const builders = {
  flame: async (panel) => new Flame(session, panel),
  "top-down": async (panel) => topDown(session, panel),
  "bottom-up": async (panel) => bottomUp(session, panel),
  flat: async (panel) => flat(session, panel),
  source: async (panel) => new Source(session, panel, await session.sourceFiles),
  ranks: async (panel) => new Heat(session, panel, await unpack("ranks", session.event)),
  threads: async (panel) => new Heat(session, panel, await unpack("threads", session.event)),
  messages: async (panel) => new MessagesView(session, panel, await unpack("messages")),
  timeline: async (panel) =>
    new TimelineView(session, panel, await unpack("timeline", session.event)),
};
/** Each event has its own data for these tabs. */
const BY_EVENT = ["ranks", "threads", "timeline"];
/** Each tab is built when it is first shown. @type {Map<string, {view: View, event: number}>} */
const views = new Map();
/** Those that have seen the present event and search keep their state. @type {Set<View>} */
const upToDate = new Set();

/** @param {string} tab @param {HTMLElement} panel @returns {Promise<View>} */
async function viewOf(tab, panel) {
  const { event } = session;
  const isByEvent = BY_EVENT.includes(tab);
  const built = views.get(tab);
  if (built && (!isByEvent || built.event === event)) return built.view;
  if (isByEvent) panel.replaceChildren();
  const nothing = make("p", "message", `This tab has nothing to show for ${session.eventName}.`);
  const view =
    isByEvent && !hasPart(tab, event)
      ? { refresh: () => panel.append(nothing) }
      : await builders[tab](panel);
  views.set(tab, { view, event });
  return view;
}

async function showFront() {
  const front =
    links.find((link) => link.hash === `#${address.tab}`) ??
    links.find((link) => "opening" in link.dataset) ??
    links[0];
  /** @param {HTMLAnchorElement} link */
  const panelOf = (link) => byId(`panel-${link.hash.slice(1)}`, HTMLElement);
  for (const link of links) panelOf(link).hidden = link !== front;
  const tab = front.hash.slice(1);
  address.tab ||= tab;
  const view = await viewOf(tab, panelOf(front));
  if (!upToDate.has(view)) {
    view.restore?.(address.get(tab));
    view.refresh();
  }
  upToDate.add(view);
  events.disabled = view.hasOneEvent ?? false;
  for (const link of links) link.ariaCurrent = String(link === front);
  return view;
}

/** @type {Promise<unknown>} */
let showing = Promise.resolve();
/** Shows the tab that the address names, once any that is being built is done. */
function showTab() {
  const next = showing.then(showFront, showFront);
  showing = next;
  return next;
}

async function followAddress() {
  hideTip();
  address.read();
  const state = address.get();
  // It is a place to go to, and no part of the state.
  address.fields.delete("table");
  search.value = state.search ?? "";
  session.restore(state);
  await showTab();
  if (state.table) showTable(state.table);
}

/** @param {string} tab */
async function reveal(tab) {
  if (session.selection && !session.passes(session.selection.function)) searchFor("");
  address.open(tab);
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

function updateDetails() {
  address.set(session.save());
  const tabs = links.map(({ hash }) => hash.slice(1));
  showDetails(session, byId("details", HTMLElement), tabs, reveal);
}

session.addEventListener("select", updateDetails);
session.addEventListener("move", () => {
  for (const [tab, { view }] of views) {
    if (upToDate.has(view)) address.set(view.save?.() ?? {}, tab);
  }
});
session.addEventListener("change", () => {
  upToDate.clear();
  events.selectedIndex = session.event;
  for (const part of document.querySelectorAll("[data-event]")) {
    part.toggleAttribute("hidden", part.getAttribute("data-event") !== String(session.event));
  }
  byId("found", HTMLOutputElement).value = searchResult();
  updateDetails();
  showTab();
});

for (const link of links) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    address.open(link.hash.slice(1));
    showTab();
  });
}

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
addEventListener("popstate", followAddress);

byId("fallback", HTMLElement).remove();
linkAnswers(session);
await followAddress();
