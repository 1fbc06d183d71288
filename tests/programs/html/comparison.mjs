// The two runs that `two_runs_make_a_differential_flame_graph` in tests/e2e/html.rs makes up.

import assert from "node:assert/strict";
import { level, read } from "./browser.mjs";

await read(async (reader) => {
  await reader.finds(".remark", "B uses 0.200 s less CPUTIME");
  await reader.finds(".answers tr", "kernel");
  await reader.finds(".answers p", "~ marks a difference");
  const flame = reader.panel.locator("canvas");
  await reader.tip(flame, 0.2, level(2), /^<b>new Total 0.000 s in A, 0.498 s in B .*\(new\)$/);
  await reader.tip(flame, 0.6, level(2), /^setup .* within sampling noise$/);
  await reader.tip(flame, 0.9, level(3), /^kernel .* Change −0.600 s \(−75.0%\)$/);
  const redness = async (across) => {
    const [red, , blue] = await reader.colour(flame, across, level(2));
    return red - blue;
  };
  assert((await redness(0.2)) > 50 && (await redness(0.9)) < -50);
  assert(Math.abs(await redness(0.6)) < 15);

  await reader.page.getByRole("combobox").selectOption("CPUTIME of A");
  await reader.tip(flame, 0.97, level(2), /^old .*\(gone\)$/);
  await reader.page.mouse.click(...(await reader.point(flame, 0.1, level(2))));
  await reader.finds("footer p", "self 0 · total 0.800 s (66.7%)");
  await reader.sees("footer button", ["Show in flame graph"]);
});
