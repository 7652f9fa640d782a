// Waits 100 s in each of Node's ways.
const { execFileSync } = require("node:child_process");
const net = require("node:net");

const waits = {
  timeout: (done) => setTimeout(done, 100_000),
  interval(done) {
    let left = 10;
    const timer = setInterval(() => --left || done(clearInterval(timer)), 10_000);
  },
  atomics: (done) => done(Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 100_000)),
  child(done) {
    try {
      execFileSync("sleep", ["500"], { timeout: 100_000 });
    } catch {
      done();
    }
  },
  socket(done) {
    const server = net.createServer((peer) => peer.resume()).listen(0, "127.0.0.1", () => {
      const client = net.connect(server.address().port, "127.0.0.1");
      client.setTimeout(100_000, () => done(client.destroy(), server.close()));
    });
  },
};

(async () => {
  const year = new Date().getUTCFullYear();
  for (const [name, wait] of Object.entries(waits)) {
    const began = Date.now();
    await new Promise(wait);
    const took = Date.now() - began;
    if (took < 99_900 || took > 130_000) throw new Error(`${name} took ${took} ms`);
  }
  console.log("began in", year);
})();
