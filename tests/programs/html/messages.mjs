// The matrix, the sizes and the timed calls of `mpi_calls/every_family.c`.

import { read } from "./browser.mjs";

const [fromFirst, fromSecond] = process.argv.slice(2);

await read(async (reader) => {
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

  await reader.tab("Timeline");
  const picture = reader.panel.locator(".picture");
  const names = [];
  const box = await picture.boundingBox();
  for (let down = 4; down < box.height; down += 16) {
    for (const across of [0.1, 0.3, 0.5]) {
      await reader.page.mouse.move(...(await reader.point(picture, across, down)));
      names.push(...(await reader.texts(".tip")));
    }
  }
  const isTimed = (text) => /^rank \d.* MPI MPI_\w+ from [\d.]+ s to [\d.]+ s/.test(text);
  if (!names.some(isTimed)) throw new Error(`no timed call in ${names.join("\n")}`);
});
