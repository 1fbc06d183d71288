// The matrix, the sizes and the timed calls of `mpi_calls/every_family.c`.

import assert from "node:assert/strict";
import { read } from "./browser.mjs";

const [fromFirst, fromSecond] = process.argv.slice(2);
const OTHERS = "rgb(200, 205, 212)";

await read(async (reader) => {
  await reader.tablesFit();
  await reader.tab("MPI messages");
  const matrix = reader.panel.locator(".matrix");
  const { width, height } = await matrix.boundingBox();
  const side = Math.min(width, height);
  const [near, far] = [0.3 * side, 0.8 * side];
  await reader.tip(
    matrix,
    far / width,
    near,
    RegExp(`^From rank 0 to rank 1 ${fromFirst} messages`),
  );
  await reader.tip(
    matrix,
    near / width,
    far,
    RegExp(`^From rank 1 to rank 0 ${fromSecond} messages`),
  );
  await reader.tip(matrix, near / width, near, /^From rank 0 to rank 0 No message/);
  await reader.panel.getByRole("combobox").selectOption("MPI_Ssend");
  await reader.finds(".size", "up to 8 KiB 4 100.0%");

  await reader.page.mouse.move(0, 0);
  await reader.page.getByLabel("Count messages").focus();
  await reader.keys("Space", "Tab", "ArrowRight", "ArrowRight");
  await reader.finds(".tip", `From rank 0 to rank 1 ${fromFirst} messages`);
  await reader.keys("ArrowLeft", "ArrowDown");
  await reader.finds(".tip", `From rank 1 to rank 0 ${fromSecond} messages`);
  await reader.addressIs(/count=on/);
  await reader.page.reload();
  await reader.finds(".size", "up to 8 KiB 4 100.0%");
  assert(await reader.page.getByLabel("Count messages").isChecked());

  await reader.tab("Timeline");
  const picture = reader.panel.locator(".picture");
  const keys = await reader.panel
    .locator(".legend button")
    .evaluateAll((all) =>
      all.map(({ children: [i, name] }) => [name.textContent, i.style.background]),
    );
  const legend = new Map(keys);
  const { width: wide, height: tall } = await picture.boundingBox();
  let timed = 0;
  for (let down = 20; down < tall; down += 45) {
    for (const part of [0.1, 0.3, 0.5]) {
      const across = (Math.round(part * wide) + 0.01) / wide;
      await reader.page.mouse.move(...(await reader.point(picture, across, down)));
      const [tip] = await reader.texts(".tip");
      const [, call] = tip?.match(/^rank \d.* MPI (MPI_\w+) from [\d.]+ s to [\d.]+ s/) ?? [];
      const [red, green, blue, opacity] = await reader.colour(picture, across, down);
      // Rows have a transparent border.
      if (!call || opacity === 0) continue;
      assert.equal(`rgb(${red}, ${green}, ${blue})`, legend.get(call) ?? OTHERS, tip);
      timed++;
    }
  }
  assert(timed > 0, "no timed call is drawn");
});
