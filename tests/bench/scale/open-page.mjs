// Prints the seconds until report.html shows its first tab, and those of its slowest other tab.

import { read } from "../../programs/html/browser.mjs";

await read(async (reader) => {
  const seconds = [await reader.page.evaluate("performance.now() / 1000")];
  const [, ...others] = await reader.texts("#tabs a");
  for (const name of others) {
    const start = performance.now();
    await reader.page.getByRole("link", { name, exact: true }).click();
    await reader.page.locator("[aria-current=true]", { hasText: name }).waitFor();
    seconds.push((performance.now() - start) / 1000);
  }
  console.log(seconds[0], Math.max(...seconds.slice(1)));
});
