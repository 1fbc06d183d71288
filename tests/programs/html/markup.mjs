// Names, arguments and source that look like markup stay text in every view.

import assert from "node:assert/strict";
import { level, read } from "./browser.mjs";

const [name, hotLine] = process.argv.slice(2);

await read(async (reader) => {
  await reader.finds("h1", name);
  assert((await reader.page.title()).includes(name));
  await reader.finds(".answers td", name);
  await reader.tip(reader.panel.locator("canvas"), 0.1, level(1), /^<\/script><img /);

  for (const [tab, selector] of [
    ["Top-down", ".name"],
    ["Bottom-up", ".name"],
    ["Threads", ".label"],
    ["Timeline", ".legend span"],
    ["Flat", ".name"],
  ]) {
    await reader.tab(tab);
    await reader.finds(`section ${selector}`, name);
  }
  await reader.search(name);
  await reader.sees("[role=treeitem] .name", [name]);
  await reader.panel.getByRole("treeitem").click();
  await reader.sees("footer b", [name]);

  await reader.search("plain");
  await reader.sees("[role=treeitem] .name", ["plain"]);
  await reader.panel.getByRole("treeitem").click();
  await reader.press("Show source");
  const current = ".listing [aria-selected=true]";
  await reader.finds(
    current,
    `${hotLine} BURN(0.2); /* </script><img src=x onerror=alert(2)> <!--`,
  );
  const [own] = await reader.texts(`${current} .amount`);
  assert(Math.abs(Number.parseFloat(own) - 0.2) < 0.08, own);

  assert.equal(await reader.page.locator("img").count(), 0);
});
