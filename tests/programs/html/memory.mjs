// memory/outgrow.c, which is killed while it holds 64 MiB, under MEMORY and IO.

import assert from "node:assert/strict";
import { read } from "./browser.mjs";

const HELD_MB = (64 * 2 ** 20) / 1e6;

await read(async (reader) => {
  await reader.tablesFit();
  await reader.finds(".answers p", "died holding");
  await reader.finds(".answers p", "± bounds the standard error");

  const [top] = await reader.texts(".memory .axis");
  const drawn = await reader.page
    .locator(".memory path.live")
    .evaluate((path) => path.getBBox().height / path.ownerSVGElement.viewBox.baseVal.height);
  assert.match(top, / MB$/);
  assert(Math.abs(drawn * Number.parseFloat(top) - HELD_MB) < 3, `${drawn} of ${top}`);
});
