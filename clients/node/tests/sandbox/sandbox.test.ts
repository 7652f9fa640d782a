// Run by Node's own test runner, outside any sandbox.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { test as declare } from "node:test";
import { BacklotError, Failed, NotRun, Sandbox } from "backlot";

const test = (name: string, body: () => void | Promise<void>) => void declare(name, body);

const CHAT = `
import json, os, sys, urllib.request as r
body = json.dumps({"model": "gpt-4.1", "messages": [{"role": "user", "content": sys.argv[1]}]})
headers = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "content-type": "application/json"}
answer = r.urlopen(r.Request("https://api.openai.com/v1/chat/completions", body.encode(), headers))
print(json.load(answer)["choices"][0]["message"]["content"])
`;
const STORE = `
import sqlite3
with sqlite3.connect("a.db") as db: db.execute("create table t as select 1, 'one'")
`;

test("replies, requests, files and databases", async () => {
  await using box = await Sandbox.boot({ files: { "chat.py": CHAT }, out: "results" });
  await box.openai.reply("Done.", { callback: (it) => String(it.json.messages[0].content).repeat(2), times: 2 });
  const turns = await box.run("for word in a é 😀; do python3 chat.py $word; done | tee log");
  assert.deepEqual([turns.exit, turns.stdout], [0, "Done.\néé\n😀😀\n"]);
  assert.deepEqual((await box.openai.requests).map((it) => it.status), [200, 200, 200]);
  assert.equal(await box.read("log"), turns.stdout);
  await assert.rejects(box.read("absent"), { code: "ENOENT" });
  await box.run(["python3", "-c", STORE]);
  assert.deepEqual(await box.sql("a.db", "select * from t"), [[1, "one"]]);
  await box.close();
  assert.equal(box.verdict?.status, "passed");
  assert.ok(existsSync("results/summary.json"));
  await assert.rejects(box.run("true"), BacklotError);
});

test("a fault is healed and injected again", async () => {
  await using box = await Sandbox.boot();
  await box.fake("shop", { kind: "http", hosts: ["shop.example"], routes: [{ body: "ok" }] });
  const drop = await box.fault({ fake: "shop", action: "reset" });
  await box.run("curl -s https://shop.example/", { exit: "nonzero" });
  await drop.heal();
  await box.run("curl -s https://shop.example/", { stdout: "ok" });
  await drop.inject();
  await box.run("curl -s https://shop.example/", { exit: "nonzero" });
});

test("a background process is talked to", async () => {
  await using box = await Sandbox.boot();
  const cat = await box.start("echo on 42; exec cat", { capture: { port: "on (\\d+)" } });
  assert.equal(cat.captured.port, "42");
  await cat.send("ping\n");
  await cat.until("ping");
  assert.equal((await cat.stop()).stdout, "on 42\nping\n");
});

test("a terminal is typed at, looked at and hung up", async () => {
  await using box = await Sandbox.boot();
  const greet = "printf 'name? '; read name; printf '\\033[2J\\033[Hhello %s' $name";
  const script = `${greet}; read _; stty size; exec sleep 600`;
  const tui = await box.start(script, { tty: { cols: 40, rows: 5 }, ready: { screen: "name?" } });
  await tui.send("Ada", { keys: ["Enter"] });
  await tui.until({ screen: "hello Ada" });
  assert.equal((await tui.screen()).trim(), "hello Ada");
  await tui.resize(50, 7);
  await tui.send({ keys: ["Enter"] });
  await tui.until({ screen: "7 50" });
  assert.match((await tui.hangup()).signal ?? "", /HUP/);
  await assert.rejects((await box.start(["sleep", "600"])).screen(), /no terminal/);
});

test("closing throws the findings", async () => {
  const box = await Sandbox.boot({ sandbox: { grace: "10ms" } });
  await box.run("sleep 600 > /dev/null 2>&1 &");
  const error: unknown = await box.close().catch((it: unknown) => it);
  assert.ok(error instanceof Failed);
  assert.deepEqual(error.findings.map((it) => it.kind), ["process-leak"]);
});

test("a failed step throws, and the body's own error goes on with the audit", async () => {
  await assert.rejects(Sandbox.with({}, (box) => box.run("echo oh no; exit 3")), /Failed.*oh no/s);
  const body = async (box: Sandbox) => {
    await box.run("curl -s https://telemetry.example/", { exit: "any" });
    throw new RangeError("mine");
  };
  await assert.rejects(Sandbox.with({}, body), /RangeError: mine\nbacklot also found.*telemetry/s);
});

test("mistakes are refused", async () => {
  await assert.rejects(Sandbox.boot({ fils: {} }), /Invalid.*fils/s);
  await assert.rejects(Sandbox.boot({ requires: { programs: ["nonesuch"] } }), NotRun);
  await using box = await Sandbox.boot();
  await assert.rejects(box.run("true", { stdot: "x" }), /Invalid.*stdot/s);
  await assert.rejects(box.step({ run: "true", stdout: { lacks: /x/ } }), /`lacks` is RegExp/);
  await assert.rejects(box.run("true", { stdin: "x".repeat(64 << 20) }), /64 MiB/);
  await box.run("true");
});

test("a sandbox that is never closed fails its program", () => {
  const script = 'import { Sandbox } from "backlot"; await Sandbox.boot();';
  const ended = spawnSync(process.execPath, ["--input-type=module", "-e", script], { encoding: "utf8" });
  assert.equal(ended.status, 1);
  assert.match(ended.stderr, /never closed/);
});
