// Opens report.html in the browser whose program BROWSER names, and works it as a reader would.

import assert from "node:assert/strict";
import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";

// Unlike import, require looks in NODE_PATH.
const { chromium, firefox } = createRequire(import.meta.url)("playwright-core");

const PATIENCE_MS = 60_000;

function launch() {
  const executablePath = process.env.BROWSER;
  if (!/firefox[^/]*$/.test(executablePath)) return chromium.launch({ executablePath });
  // This channel drives an unpatched Firefox, which without DNS cannot call home.
  const firefoxUserPrefs = { "network.dns.disabled": true };
  return firefox.launch({ channel: "moz-firefox", executablePath, firefoxUserPrefs });
}

/** Runs the steps. The page must not fail, open a dialog or ask for anything. */
export async function read(steps) {
  const browser = await launch();
  try {
    const page = await browser.newPage({ viewport: { width: 1400, height: 900 }, offline: true });
    page.setDefaultTimeout(PATIENCE_MS);
    const address = pathToFileURL("report.html").href;
    const faults = [];
    page.on("pageerror", (error) => faults.push(error.stack));
    page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
    page.on("dialog", (dialog) => faults.push(dialog.message()) && dialog.dismiss());
    page.on("request", (request) => {
      const url = request.url();
      if (!url.startsWith(address) && !url.startsWith("data:")) faults.push(url);
    });
    try {
      await page.goto(address);
      await page.locator("[aria-current=true]").waitFor();
      await steps(new Reader(page));
    } finally {
      if (faults.length > 0) console.error(faults);
    }
    assert.deepEqual(faults, []);
  } finally {
    await browser.close();
  }
}

/** Tries a check until it passes, since the page draws a little after it is asked to. */
export async function soon(check) {
  const deadline = Date.now() + PATIENCE_MS / 2;
  for (;;) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
      await new Promise((resume) => setTimeout(resume, 50));
    }
  }
}

class Reader {
  constructor(page) {
    this.page = page;
    this.panel = page.locator("section:visible");
  }

  async tab(name) {
    await this.page.getByRole("link", { name, exact: true }).click();
    await this.page.locator("[aria-current=true]", { hasText: name }).waitFor();
    await this.panel.locator("canvas, .row").first().waitFor();
  }

  press(name) {
    return this.page.getByRole("button", { name }).click();
  }

  search(text) {
    return this.page.getByRole("searchbox").fill(text);
  }

  /** Each match's text, with single spaces between its pieces. */
  async texts(selector) {
    const texts = await this.page.locator(`${selector}:visible`).allInnerTexts();
    return texts.map((text) => text.replace(/\s+/g, " ").trim());
  }

  sees(selector, expected) {
    return soon(async () => assert.deepEqual(await this.texts(selector), expected));
  }

  finds(selector, part) {
    return soon(async () => {
      const texts = await this.texts(selector);
      assert(
        texts.some((text) => text.includes(part)),
        `${part} is not in ${texts.join("\n")}`,
      );
    });
  }

  /** Waits for the address, which the page writes a moment after a change. */
  addressIs(expected) {
    return soon(async () => assert.match(await this.page.evaluate("location.hash"), expected));
  }

  async keys(...keys) {
    for (const key of keys) await this.page.keyboard.press(key);
  }

  /** Checks that each short table lies within its own place, and cuts only very long names. */
  async tablesFit() {
    const isCut = (element) => element.scrollWidth > element.clientWidth + 1;
    const boxes = await this.page.locator(".answers :is(article, td):visible").evaluateAll((all) =>
      all.map(({ tagName, textContent, scrollWidth, clientWidth }) => ({
        text: textContent,
        mayBeCut: tagName === "TD" && textContent.length > 45,
        scrollWidth,
        clientWidth,
      })),
    );
    assert(boxes.length > 0);
    assert.deepEqual(
      boxes.filter((box) => isCut(box) && !box.mayBeCut),
      [],
    );
  }

  /** A point of a picture: a fraction of the way across, and pixels down. */
  async point(picture, across, down) {
    const { x, y, width } = await picture.boundingBox();
    return [x + across * width, y + down];
  }

  /** Checks that the tip at a point starts as expected. */
  tip(picture, across, down, expected) {
    return soon(async () => {
      await this.page.mouse.move(0, 0);
      await this.page.mouse.move(...(await this.point(picture, across, down)));
      const [text] = await this.texts(".tip");
      assert.match(text ?? "", expected);
    });
  }

  /** The red, green, blue and opacity that are drawn at a point. */
  colour(picture, across, down) {
    const pixel = (canvas, [across, down]) => [
      ...canvas.getContext("2d").getImageData(across * canvas.width, down, 1, 1).data,
    ];
    return picture.evaluate(pixel, [across, down]);
  }

  async drag(picture, from, to, down) {
    await this.page.mouse.move(...(await this.point(picture, from, down)));
    await this.page.mouse.down();
    await this.page.mouse.move(...(await this.point(picture, to, down)));
    await this.page.mouse.up();
  }
}

/** How far down the flame graph a level's bars are. */
export function level(depth) {
  return 22 * depth + 3;
}
