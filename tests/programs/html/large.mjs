// Ten thousand ranks, with more call paths than a page keeps. Rank 637 has a function to itself.

import assert from "node:assert/strict";
import { level, read } from "./browser.mjs";

const MOST_ELEMENTS = 3000;

await read(async (reader) => {
  await reader.finds(".facts div", "ranks 10,000");
  await reader.finds(".remark", "Rank 637 lags");
  await reader.finds("footer", "[not shown]");
  await reader.tip(reader.panel.locator("canvas"), 0.5, level(1), /^main Total .* \(100.0%\)/);

  await reader.tab("Ranks");
  await reader.search("straggle");
  // The search replaces the rows a moment later.
  await reader.finds("#found", " found");
  await reader.finds(".heat .row", "straggle 0.000 s <0.001 s 0.200 s 637");
  const strip = reader.panel.locator(".row", { hasText: "straggle" }).locator("canvas");
  await strip.focus();
  await reader.keys(...Array(6).fill("ArrowRight"));
  await reader.finds(".tip", "rank 600 on node");
  // Each pixel shows the rank that stands out most of its dozen.
  const { width } = await strip.boundingBox();
  const across = (Math.floor(0.06375 * width) + 0.01) / width;
  await reader.tip(strip, across, 3, /^rank 637 on node straggle 0.200 s/);

  await reader.tab("Timeline");
  await reader.sees(".plot + .legend span", ["straggle", "others"]);
  await reader.search("");
  for (const tab of ["Top-down", "Bottom-up", "Flat"]) await reader.tab(tab);
  await reader.panel.getByRole("tree").evaluate((list) => list.scrollTo(0, list.scrollHeight));
  await reader.finds("[role=treeitem] .name", "::");

  // What keeps the page quick is that only the rows in sight exist.
  assert((await reader.page.locator("*").count()) < MOST_ELEMENTS);
});
