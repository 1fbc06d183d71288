// Every view of the job that `two_ranks` in tests/e2e/html.rs makes up.

import assert from "node:assert/strict";
import { level, read, soon } from "./browser.mjs";

const ROW = "[role=treeitem]";
const NAME = `${ROW} .name`;

async function summary(reader) {
  await reader.sees("h1", ["app"]);
  await reader.finds(".facts div", "ranks 2");
  await reader.sees(".shares li", ["computing 100.0%"]);
  await reader.finds(".remark", "Rank 1 lags");
  await reader.finds(".efficiency div", "communication efficiency 100%");
  await reader.finds(".answers tr", "0.80 s 50.0% 0.80 s 50.0% kernel");
}

async function flameGraph(reader) {
  const flame = reader.panel.locator("canvas");
  await reader.tip(flame, 0.7, level(2), /^solve Total 1.20 s \(75.0%\) Self 0.200 s/);
  await reader.tip(flame, 0.8, level(2), /^setup Total 0.400 s \(25.0%\)/);
  await reader.page.mouse.click(...(await reader.point(flame, 0.8, level(2))));
  await reader.tip(flame, 0.1, level(2), /^setup /);
  await reader.sees("footer b", ["setup"]);
  await reader.press("Reset zoom");
  await reader.tip(flame, 0.1, level(2), /^solve /);

  await reader.search("KERN");
  await reader.sees("#found", ["1 found, 50.0% with what it calls"]);
  const [inSolve, inSetup, other] = await Promise.all(
    [0.1, 0.8, 0.5].map((across) => reader.colour(flame, across, level(3))),
  );
  assert.deepEqual(inSolve, inSetup);
  assert.equal(inSolve[3], 255);
  assert(other[3] > 0 && other[3] < 255, "what was not found is faded");
  for (const [query, result] of [
    ["^s(olve|etup)$", "2 found, 100.0% with what they call"],
    ["w*k", "1 found, 25.0% with what it calls"],
    ["(|", "No function matches"],
    ["", ""],
  ]) {
    await reader.search(query);
    await soon(async () => assert.equal(await reader.page.locator("#found").innerText(), result));
  }
}

async function flat(reader) {
  await reader.tab("Flat");
  await reader.sees(NAME, ["kernel", "walk", "solve", "setup", "main"]);
  // Recursion counts once.
  await reader.finds(ROW, "0.40 s 25.0% 0.40 s 25.0% walk");
  await reader.press("Total");
  await reader.sees(NAME, ["main", "solve", "kernel", "walk", "setup"]);
  await reader.press(/^Function/);
  await reader.sees(NAME, ["kernel", "main", "setup", "solve", "walk"]);
  await reader.press(/^Function/);
  await reader.sees(NAME, ["walk", "solve", "setup", "main", "kernel"]);
}

async function topDown(reader) {
  await reader.tab("Top-down");
  await reader.sees(NAME, ["main", "solve", "kernel", "walk", "walk", "setup", "kernel"]);
  await reader.panel.locator(".opener").nth(1).click();
  await reader.sees(NAME, ["main", "solve", "setup", "kernel"]);
  await reader.page.keyboard.press("ArrowDown");
  await reader.page.keyboard.press("ArrowLeft");
  await reader.press("Total");
  await reader.sees(NAME, ["main", "setup", "solve"]);
  await reader.search("walk");
  await reader.sees(NAME, ["main", "solve", "walk"]);
  await reader.page.keyboard.press("Escape");
}

async function bottomUp(reader) {
  await reader.panel.locator(NAME, { hasText: "kernel" }).first().click();
  await reader.press("Show callers");
  await reader.finds(`${ROW}[aria-level="2"]`, "0.60 s 37.5% 0.60 s 37.5% solve");
  await reader.finds(`${ROW}[aria-level="2"]`, "0.20 s 12.5% 0.20 s 12.5% setup");
  await reader.sees(`${ROW}[aria-level="3"] .name`, ["main"]);
}

async function heatMap(reader) {
  await reader.tab("Ranks");
  const row = reader.panel.locator(".row", { hasText: "kernel" });
  await reader.finds(".heat .row", "kernel 0.20 s 0.40 s 0.60 s 1");
  await reader.tip(row.locator("canvas"), 0.9, 3, /^rank 1 on node kernel 0.60 s, 50.0% above/);
  const [less, more] = await Promise.all(
    [0.1, 0.9].map((across) => reader.colour(row.locator("canvas"), across, 3)),
  );
  assert(less[0] > more[0] && less[1] > more[1], "more time is darker");
}

async function timeline(reader) {
  await reader.tab("Timeline");
  const picture = reader.panel.locator(".picture");
  const [rank0, rank1] = [10, 100];
  await reader.tip(picture, 0.35, rank0, /^rank 0 at 0.3\d+ s solve ← main/);
  await reader.tip(picture, 0.35, rank1, /^rank 1 at 0.3\d+ s kernel ← solve ← main/);
  await reader.tip(picture, 0.9, rank0, /No sample/);
  await reader.sees(".plot + .legend li", [
    "kernel 50.0%",
    "walk 25.0%",
    "solve 12.5%",
    "setup 12.5%",
  ]);
  const colour = (across, down) => reader.colour(picture, across, down);
  assert.deepEqual(await colour(0.15, rank0), await colour(0.35, rank1));
  assert.notDeepEqual(await colour(0.35, rank0), await colour(0.35, rank1));

  await reader.panel.getByRole("slider").fill("2");
  await reader.sees(".plot + .legend li", ["solve 75.0%", "setup 25.0%"]);
  await reader.drag(picture, 0.02, 0.18, rank0);
  await reader.sees(".plot + .legend li", ["setup 100.0%"]);
}

async function gestures(reader) {
  const { mouse } = reader.page;
  const picture = reader.panel.locator(".picture");
  await reader.press("Reset zoom");
  await mouse.move(...(await reader.point(picture, 0.02, 10)));
  await mouse.down();
  await mouse.move(...(await reader.point(picture, 0.18, 20)));
  await mouse.up();
  await reader.tip(picture, 0.01, 100, /^rank 1 at 0.02/);
  await mouse.wheel(10_000, 2);
  await reader.tip(picture, 0.01, 100, /^rank 1 at 0.84/);
}

async function address(reader) {
  const { page } = reader;
  await reader.addressIs(/timeline.zoom=0.8/);
  await page.reload();
  await reader.tip(reader.panel.locator(".picture"), 0.01, 100, /^rank 1 at 0.84/);
  await reader.sees("footer b", ["kernel"]);
  await reader.tab("Flat");
  await reader.sees(NAME, ["walk", "solve", "setup", "main", "kernel"]);
  await reader.addressIs(/#flat/);
  await page.goBack();
  await reader.sees("[aria-current=true]", ["Timeline"]);
  await page.goto(page.url().replace(/#.*/, "#flame?event=9&function=x&flame.zoom=999"));
  await reader.tip(reader.panel.locator("canvas"), 0.1, level(2), /^solve /);
}

async function keyboard(reader) {
  await reader.page.mouse.move(0, 0);
  await reader.panel.locator("canvas").focus();
  await reader.keys("ArrowDown", "ArrowDown", "ArrowRight", "Enter");
  await reader.sees("footer b", ["setup"]);
  await reader.finds(".tip", "setup Total 0.400 s");
  assert(await reader.page.getByRole("button", { name: "Show source" }).isDisabled());

  await reader.page.locator(".finding", { hasText: "Rank 1 lags" }).getByRole("link").click();
  await reader.sees("[aria-current=true]", ["Ranks"]);
  await reader.panel.getByRole("application").first().focus();
  await reader.keys("ArrowDown", "ArrowRight");
  await reader.finds(".tip", "rank 1 on node kernel");
  await reader.search("main");
  await reader.finds(".heat .message", "is not among the largest");
  await reader.search("");
  await reader.finds(".heat .row", "kernel");

  await reader.tab("Timeline");
  await reader.panel.locator(".picture").focus();
  await reader.keys("ArrowDown", "+", "ArrowRight", "Enter");
  await reader.finds(".tip", "rank 1 at 0.005");
  await reader.sees("footer b", ["setup"]);
  await reader.keys("0", "Tab", "Tab", "Enter");
  await reader.sees("footer b", ["walk"]);
}

await read(async (reader) => {
  const views = [summary, flameGraph, flat, topDown, bottomUp, heatMap, timeline];
  for (const step of [...views, gestures, address, keyboard]) await step(reader);
});
