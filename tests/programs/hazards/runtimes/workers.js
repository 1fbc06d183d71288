// Compiled code, a worker thread, the thread pool, a signal and a child process.
const { execSync } = require("node:child_process");
const { pbkdf2 } = require("node:crypto");
const { Worker, isMainThread, parentPort } = require("node:worker_threads");

function sum() {
  let total = 0;
  for (let i = 0; i < 2e7; i++) total = (total * 31 + i) | 0;
  return total;
}

async function main() {
  console.log(sum());
  console.log(await new Promise((done) => new Worker(__filename).on("message", done)));
  const key = await new Promise((done) => pbkdf2("a", "b", 5e4, 8, "sha256", (_, k) => done(k)));
  console.log(key.toString("hex"));
  console.log(execSync("echo child").toString());
  const alive = setInterval(() => {}, 1000);
  process.on("SIGURG", () => {
    console.log("one SIGURG");
    clearInterval(alive);
  });
  process.kill(process.pid, "SIGURG");
}

if (isMainThread) main();
else parentPort.postMessage(sum());
