// Drives Chromium for the dashboard's tests: one JSON order to a line of stdin, one answer to a line of stdout.

import { execFileSync } from "node:child_process";
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const require = createRequire(`${process.env.AUTOPILOT_TEST_TOOLS}/`);
const { chromium } = require("playwright-core");
const axe = require("axe-core");

const browser = await chromium.launch({
  executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
  args: ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
});
const WIDE = { width: 1280, height: 860 };
const NARROW = { width: 375, height: 740 };
const page = await browser.newPage({ timezoneId: process.argv[2], viewport: WIDE });
page.setDefaultTimeout(60_000);

const complaints = [];
page.on("console", (message) => message.type() === "error" && complaints.push(message.text()));
page.on("pageerror", (error) => complaints.push(String(error)));
page.on("dialog", (dialog) => {
  if (dialog.type() !== "confirm") complaints.push(`a dialog said ${dialog.message()}`);
  dialog.accept();
});

// A first visit loads again once the tower has been told the time zone.
const settle = () =>
  page.waitForFunction((zone) => {
    const shown = document.documentElement.dataset.zone ?? zone;
    return document.readyState === "complete" && shown === zone;
  }, process.argv[2]);

const field = (label) => page.getByLabel(new RegExp(`^\\s*${label}`)).filter({ visible: true }).first();

const orders = {
  open: (url) => page.goto(url, { waitUntil: "commit" }).then(settle),
  url: () => page.url(),
  fill: (label, text) => field(label).fill(text),
  choose: (label, text) => field(label).selectOption({ label: text }),
  click: (selector) => page.locator(selector).first().click(),
  async follow(selector) {
    await Promise.all([page.waitForEvent("load"), orders.click(selector)]);
    await settle();
  },
  async press(key, navigates) {
    await Promise.all([navigates && page.waitForEvent("load"), page.keyboard.press(key)]);
  },
  see: (text) => page.getByText(text).filter({ visible: true }).first().waitFor(),
  texts: (selector) => page.locator(selector).allInnerTexts(),
  evaluate: (script) => page.evaluate(script),

  // All that is wrong with this page: light and wide, then dark and narrow.
  async inspect(picture) {
    const faults = [];
    await page.evaluate(axe.source);
    for (const [colorScheme, size] of [["dark", NARROW], ["light", WIDE]]) {
      await page.emulateMedia({ colorScheme });
      await page.setViewportSize(size);
      const found = await page.evaluate(async () => {
        const { violations } = await axe.run({ resultTypes: ["violations"], preload: false });
        const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
        const faults = serious.map(({ id, nodes }) => `${id}: ${nodes[0].html.slice(0, 200)}`);
        const { scrollWidth, clientWidth } = document.documentElement;
        if (scrollWidth > clientWidth) faults.push(`the page is ${scrollWidth} px wide`);
        const burst = [...document.querySelectorAll(".card")].find((card) => card.scrollWidth > card.offsetWidth);
        if (burst) faults.push(`a card overflows: ${burst.innerText.slice(0, 60)}`);
        return faults;
      });
      faults.push(...found.map((fault) => `${colorScheme}: ${fault}`));
      if (picture) await page.screenshot({ path: `${picture}-${colorScheme}.png`, fullPage: true, caret: "initial" });
    }
    return faults;
  },
  complaints: () => complaints.splice(0),
};

for await (const line of createInterface({ input: process.stdin })) {
  const [order, ...args] = JSON.parse(line);
  try {
    console.log(JSON.stringify({ ok: (await orders[order](...args)) ?? null }));
  } catch (error) {
    console.log(JSON.stringify({ error: `${error}\n${await page.innerText("body").catch(String)}`.slice(0, 3000) }));
  }
}
await browser.close();
