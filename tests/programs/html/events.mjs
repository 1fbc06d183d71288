// Two events, and the options that narrow a report.

import { read } from "./browser.mjs";

await read(async (reader) => {
  await reader.sees("[aria-current=true]", ["Flat"]);
  await reader.sees("[role=treeitem] .name", ["sum_rows", "sum_columns"]);
  await reader.page.getByRole("combobox").selectOption("cache-misses");
  await reader.sees("[role=treeitem] .name", ["sum_columns", "sum_rows"]);
  await reader.finds("[role=treeitem]", "9,000 90.0%");
  await reader.tab("Top-down");
  await reader.sees("[role=treeitem] .name", ["main", "sum_columns", "sum_rows", "[not shown]"]);

  await reader.sees(".shares li", ["cache-misses:", "computing 100.0%"]);
  await reader.tab("Flame graph");
  await reader.finds(".answers tr", "9,000 90.0%");
  await reader.tab("Flat");
  await reader.search("main");
  await reader.sees("[role=treeitem] .name", ["main"]);
  await reader.addressIs(/event=1.*search=main/);
  await reader.page.reload();
  await reader.finds("[role=treeitem]", "10,000 100.0% main");
});
