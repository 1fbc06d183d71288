// A real run of contended.c under REALTIME: the page, the flat view and a trace export agree.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { read, soon } from "./browser.mjs";

const [callLine] = process.argv.slice(2);
const load = (name) => JSON.parse(readFileSync(name, "utf8"));
const flat = load("flat.json");
const seconds = (name) => flat.rows.find((row) => row.name === name).self;
const share = (name) => (100 * seconds(name)) / flat.summary.total;
const near = (value, expected, room, what) =>
  assert(Math.abs(value - expected) <= room, `${what} has ${value}, not ${expected}`);

const { shared, profiles } = load("speedscope.json");
let exported = 0;
for (const { events } of profiles) {
  const stack = [];
  events.forEach(({ type, at, frame }, index) => {
    if (stack.findLast((name) => name !== "[off CPU]") === "compute") {
      exported += at - events[index - 1].at;
    }
    if (type === "O") stack.push(shared.frames[frame].name);
    else stack.pop();
  });
}
near(exported / 1e9, seconds("compute"), 1e-4, "the export");

await read(async (reader) => {
  const computing = `${share("compute").toFixed(1)}%`;
  await reader.finds(".answers tr", computing);
  await reader.tab("Timeline");
  const legend = await reader.texts(".plot + .legend li");
  assert(legend.some((key) => key.startsWith("compute ")));
  for (const [name, percent] of legend.map((key) => key.split(/ (?=\S+$)/))) {
    if (name !== "others") near(Number(percent.replace(/[<%]/g, "")), share(name), 0.5, name);
  }
  // Two busy rows of 72 pixels, and a thin one.
  assert.equal((await reader.panel.locator(".picture").boundingBox()).height, 153);

  await reader.page.getByRole("combobox").selectOption("on-CPU");
  await soon(async () => {
    const [first] = await reader.texts(".plot + .legend li");
    assert(first.startsWith("compute ") && Number.parseFloat(first.slice(8)) > 80, first);
  });
  await reader.page.getByRole("combobox").selectOption("REALTIME");

  await reader.tab("Bottom-up");
  await reader.finds("[role=treeitem]", computing);
  await reader.panel.locator(".name", { hasText: /^compute$/ }).click();
  await reader.page.keyboard.press("ArrowRight");
  await reader.panel.locator('[aria-level="2"]', { hasText: "main" }).click();
  await reader.press("Show source");
  await reader.sees(".listing [aria-selected=true] .number", [callLine]);

  await reader.press("Show in flame graph");
  await reader.sees("[aria-current=true]", ["Flame graph"]);
  await reader.page.getByLabel("Loops").check();
  await reader.tip(reader.panel.locator("canvas"), 0.99, 25, /^main /);
  assert(await reader.page.getByRole("button", { name: "Reset zoom" }).isEnabled());
});
