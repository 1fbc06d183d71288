// Computes in compiled code, says so, and goes on until it is killed.
function collatz(n) {
  let steps = 0;
  for (; n !== 1; steps++) n = n % 2 ? 3 * n + 1 : n / 2;
  return steps;
}

function search(seconds) {
  const until = process.cpuUsage().user + seconds * 1e6;
  while (process.cpuUsage().user < until) {
    for (let n = 1; n < 30000; n++) collatz(n);
  }
}

search(0.6);
console.log("compiled");
for (;;) search(1);
