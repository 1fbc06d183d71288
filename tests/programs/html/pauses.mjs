// A thread that runs for a quarter of the time, in bursts that are far shorter than a pixel.

import assert from "node:assert/strict";
import { read, soon } from "./browser.mjs";

await read(async (reader) => {
  await reader.tab("Timeline");
  await soon(async () => {
    const filled = await reader.panel.locator(".picture").evaluate((canvas) => {
      const { data } = canvas.getContext("2d").getImageData(0, 10, canvas.width, 1);
      return data.filter((value, index) => index % 4 === 3 && value > 0).length / canvas.width;
    });
    assert(Math.abs(filled - 0.25) < 0.05, `${filled} of the row is coloured`);
  });
});
