"""`checks.py NAME` runs one check against the executable in $BACKLOT."""

import json
import os
import select
import socket
import subprocess
import sys
import urllib.error
import urllib.request

ASK = [sys.executable, "checks.py", "ask"]
FILES = {"checks.py": {"from": __file__}}


class Refusal(Exception):
    def __init__(self, error):
        super().__init__(error["message"])
        self.code, self.data = error["code"], error.get("data")


class Client:
    def __init__(self, reader, writer):
        self.reader, self.writer, self.last_id = reader, writer, 0
        self.compute = None

    def send(self, **message):
        self.writer.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.writer.flush()

    def receive(self):
        return json.loads(self.reader.readline())

    def begin(self, method, /, **params):
        self.last_id += 1
        self.send(id=self.last_id, method=method, params=params)

    def __call__(self, method, /, **params):
        self.begin(method, **params)
        while "method" in (message := self.receive()) or message["id"] != self.last_id:
            if "method" in message:
                self.send(id=message["id"], **self.compute(message["params"]["request"]))
        if "error" in message:
            raise Refusal(message["error"])
        return message["result"]

    def refusal(self, method, /, **params):
        try:
            result = self(method, **params)
        except Refusal as refusal:
            return refusal
        raise AssertionError(f"{method} gave {result}")


def serve(*flags):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    server = subprocess.Popen([os.environ["BACKLOT"], "serve", *flags], **pipes)
    client = Client(server.stdout, server.stdin)
    client.server = server
    return client


def connect():
    stream = socket.socket(socket.AF_UNIX)
    stream.connect(os.environ["BACKLOT_CONTROL"])
    client = Client(stream.makefile("rb"), stream.makefile("wb"))
    return client, client("hello", protocol=1)["root"]


def inside(name, *flags):
    command = [os.environ["BACKLOT"], "exec", "--control", *flags, "--"]
    done = subprocess.run(
        [*command, sys.executable, "checks.py", name], capture_output=True, check=False
    )
    assert done.stdout.endswith(b"reached the end\n"), done.stderr.decode()
    return done.returncode, done.stderr.decode()


def answer(prompt="Hello"):
    body = {"model": "gpt-4.1", "messages": [{"role": "user", "content": prompt}]}
    headers = {
        "authorization": "Bearer " + os.environ["OPENAI_API_KEY"],
        "content-type": "application/json",
    }
    url = "https://api.openai.com/v1/chat/completions"
    try:
        response = urllib.request.urlopen(
            urllib.request.Request(url, json.dumps(body).encode(), headers)
        )
    except urllib.error.HTTPError as error:
        return str(error.code)
    except OSError:
        return "broken"
    return json.load(response)["choices"][0]["message"]["content"]


def ask():
    print(answer(*sys.argv[2:]), end="")


def kinds(verdict):
    return sorted(it["kind"] for it in verdict["findings"] if it["disposition"] == "failed")


def a_sandbox_is_scripted_driven_and_audited():
    call = serve("--out", "results")
    assert call("hello", protocol=1)["inside"] is False
    box = call("sandbox.boot", name="first", scenario={"files": FILES})["scope"]

    def step(**keys):
        return call("step", scope=box, step=keys)

    call(
        "fake.reply",
        scope=box,
        fake="openai",
        replies=[{"error": "rate_limit"}, {"json": {"a": None}}],
    )
    assert [step(run=ASK)["stdout"] for _ in range(2)] == ["429", '{"a":null}']
    requests = call("fake.requests", scope=box, fake="openai")["requests"]
    assert [it["status"] for it in requests] == [429, 200]
    assert json.loads(requests[0]["body"])["model"] == "gpt-4.1"

    step(name="cat", start=["cat"])
    step(send="cat", text="id=7\n")
    assert step(until="cat", capture={"id": r"id=(\d)"})["captured"] == {"id": "7"}
    assert call("process.read", scope=box, name="cat")["stdout"] == "id=7\n"
    assert step(stop="cat")["signal"] == "SIGTERM"
    script = (
        "import sqlite3; sqlite3.connect('a.db').executescript('create table t as select 1, null')"
    )
    step(run=[sys.executable, "-c", script])
    assert call("sql", scope=box, db="a.db", query="select * from t")["rows"] == [[1, None]]
    step(run="echo ${{ var.id }} > note")
    assert call("file.read", scope=box, path="note")["text"] == "7\n"
    assert call("file.read", scope=box, path="other")["text"] is None

    inner = call("scope.open", outer=box, name="inner")["scope"]
    assert kinds(call("step", scope=inner, step={"run": "exit 3"})) == ["step"]
    assert call("scope.close", scope=inner)["status"] == "failed"
    assert step(run="sleep 600 >/dev/null 2>&1 &")["findings"] == []
    verdict = call("scope.close", scope=box)
    assert kinds(verdict) == ["process-leak"] and "sleep 600" in verdict["report"], verdict
    assert call.refusal("scope.audit", scope=box).code == 1

    call.writer.close()
    assert call.server.wait() == 0
    with open("results/summary.json") as summary:
        assert [it["name"] for it in json.load(summary)["scenarios"]] == ["first", "inner"]


def a_step_on_a_terminal_gives_its_screen():
    client = serve()
    scope = client("sandbox.boot", scenario={})["scope"]

    def step(**keys):
        return client("step", scope=scope, step=keys)

    assert "screen" not in step(run="echo hi")
    step(
        name="tui", start=r"printf 'a\033[2Cb\n'; exec cat", tty={"cols": 20}, ready={"screen": "b"}
    )
    step(send="tui", text="c", keys=["Enter"])
    assert step(until="tui", screen="c\nc")["screen"] == "a  b\nc\nc"
    assert step(hangup="tui")["signal"] == "SIGHUP"
    assert client("scope.close", scope=scope)["status"] == "passed"


def a_reply_is_computed_from_the_request():
    call = serve()
    box = call("sandbox.boot", scenario={"files": FILES})["scope"]
    call("fake.reply", scope=box, fake="openai", replies=[{"callback": 1, "times": 3}])
    call.compute = lambda it: {"result": json.loads(it["body"])["messages"][0]["content"].upper()}
    for prompt in ("one", "two"):
        assert call("step", scope=box, step={"run": [*ASK, prompt]})["stdout"] == prompt.upper()
    call.compute = lambda it: {"error": {"code": 1, "message": "KeyError: role"}}
    call("step", scope=box, step={"run": ASK})
    verdict = call("scope.close", scope=box)
    assert kinds(verdict) == ["unscripted"] and "KeyError: role" in verdict["report"], verdict


def faults_are_added_and_healed():
    call = serve()
    scenario = {"files": FILES, "sandbox": {"watch": ["data/**"]}}
    box = call("sandbox.boot", scenario=scenario)["scope"]

    def step(**keys):
        return call("step", scope=box, step=keys)

    call("fake.reply", scope=box, fake="openai", replies=["42"])
    call("scope.add", scope=box, fault={"down": {"fake": "openai", "action": "refuse"}})
    assert step(run=ASK)["stdout"] == "broken"
    step(heal="down")
    assert step(run=ASK)["stdout"] == "42"

    step(run="mkdir data; echo a > data/state")
    call("scope.add", scope=box, fault={"full": {"file": "data/**", "action": "full"}})
    assert "No space" in step(run="cp checks.py data/", exit=1)["stderr"]
    unwatched = {"other": {"file": "~/**", "action": "full"}}
    assert "sandbox.watch" in str(call.refusal("scope.add", scope=box, fault=unwatched))

    variables = call("scope.add", scope=box, fake={"vertex": {}})["variables"]
    step(run=["grep", "-q", "private_key", variables["GOOGLE_APPLICATION_CREDENTIALS"]])
    verdict = call("scope.close", scope=box)
    assert verdict["status"] == "passed", verdict


def a_carrier_is_driven():
    call = serve()
    scenario = {
        "fake": {"shop": {"kind": "http", "hosts": ["shop.example"], "routes": [{"body": "7"}]}}
    }
    box = call("sandbox.boot", backend=sys.argv[2], scenario=scenario)["scope"]
    get = r"exec 3<>/dev/tcp/shop.example/80; printf 'GET /a HTTP/1.0\r\n\r\n' >&3; cat <&3"
    assert call("step", scope=box, step={"run": ["bash", "-c", get]})["stdout"].endswith("7")
    assert call("fake.requests", scope=box, fake="shop")["requests"][0]["path"] == "/a"
    call("step", scope=box, step={"run": "sleep 600 >/dev/null 2>&1 &"})
    assert kinds(call("scope.close", scope=box)) == ["process-leak"]


def bad_messages_get_located_errors():
    call = serve()
    for line, code in [(b"{oops", -32700), (b"[]", -32600), (b"x" * (65 << 20), -32600)]:
        call.writer.write(line + b"\n")
        call.writer.flush()
        assert call.receive()["error"]["code"] == code
    assert "speaks protocol 1" in str(call.refusal("hello", protocol=2))
    assert call.refusal("boot").code == -32601
    assert call.refusal("sandbox.boot", seed="x").data["path"] == ["seed"]
    assert "did you mean `fake`" in str(call.refusal("sandbox.boot", scenario={"fakes": {}}))
    needy = {"requires": {"programs": ["no-such-program"]}}
    assert call.refusal("sandbox.boot", scenario=needy).code == 2
    assert "native" in str(call.refusal("sandbox.boot", backend="lxc"))

    box = call("sandbox.boot")["scope"]
    for method, params, path in [
        ("step", {"step": {"run": "true", "exti": 1}}, "step.exti"),
        ("step", {"step": {"stop": "nobody"}}, "step.stop"),
        ("step", {"step": {"run": "echo ${{ var.x }}"}}, "step.run"),
        ("scope.add", {"fault": {"f": {"fake": "none", "action": "reset"}}}, "fault.f.fake"),
        ("scope.add", {"allow": [{"kind": "egress", "matches": "("}]}, "allow.0.matches"),
        (
            "fake.reply",
            {"fake": "openai", "replies": [{"txet": "a"}]},
            "fake.openai.replies.0.txet",
        ),
        ("fake.requests", {"fake": "shop"}, "fake"),
    ]:
        refusal = call.refusal(method, scope=box, **params)
        assert (refusal.code, ".".join(refusal.data["path"])) == (-32602, path), refusal
    assert call("scope.close", scope=box)["status"] == "passed"


def doomed_client():
    call = serve()
    box = call("sandbox.boot")["scope"]
    call("step", scope=box, step={"start": "exec sleep 600"})
    # This child keeps the server's stdin open until our own ends.
    if os.fork() == 0:
        sys.stdin.read()
        os._exit(0)
    print(call.server.pid, flush=True)
    call("step", scope=box, step={"run": "exec sleep 601"})


def descendants(pid):
    for thread in os.listdir(f"/proc/{pid}/task"):
        with open(f"/proc/{pid}/task/{thread}/children") as children:
            for child in children.read().split():
                yield int(child)
                yield from descendants(child)


def a_killed_client_takes_its_sandboxes_along():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    client = subprocess.Popen([sys.executable, "checks.py", "doomed_client"], **pipes)
    server = int(client.stdout.readline())
    processes = [os.pidfd_open(pid) for pid in [server, *descendants(server)]]
    assert len(processes) >= 4
    client.kill()
    for process in processes:
        assert select.select([process], [], [], 120)[0]


def closing_ends_a_step_that_is_under_way():
    call = serve()
    box = call("sandbox.boot")["scope"]
    call.begin("step", scope=box, step={"run": "touch began; exec sleep 600"})
    while call("file.read", scope=box, path="began")["text"] is None:
        pass
    verdict = call("scope.close", scope=box)
    assert kinds(verdict) == ["timeout"], verdict


def joined_scopes():
    call, root = connect()

    def test(name, work, outer=root, **closing):
        scope = call("scope.open", outer=outer, name=name, join=True)["scope"]
        work(scope)
        return call("scope.close", scope=scope, **closing)

    def scripted(scope):
        call("fake.reply", scope=scope, fake="openai", replies=["42"])
        assert answer() == "42"
        assert len(call("fake.requests", scope=scope, fake="openai")["requests"]) == 1

    def writes(_):
        with open("debug.log", "w") as log:
            log.write(os.environ["OPENAI_API_KEY"])

    def strays(_):
        socket.create_connection(("telemetry.example", 443)).close()

    # Init searches a few small files itself, and leaves the rest to a child.
    def writes_files(count, padding):
        for number in range(count):
            with open(f"file-{count}-{padding}-{number}", "w") as file:
                file.write(" " * padding + (os.environ["OPENAI_API_KEY"] if number == 0 else ""))

    def unused(scope):
        call("fake.reply", scope=scope, fake="openai", replies=["never asked for"])

    fixture = call("scope.open", outer=root, name="server", kind="fixture", join=True)["scope"]
    server = subprocess.Popen(["sleep", "601"])
    for name, work, expected in [
        ("scripted", scripted, []),
        ("leaks", lambda _: subprocess.Popen(["sleep", "600"]), ["process-leak"]),
        ("writes", writes, ["credential-leak"]),
        ("writes much", lambda _: writes_files(1, 100_000), ["credential-leak"]),
        ("writes often", lambda _: writes_files(20, 0), ["credential-leak"]),
        ("strays", strays, ["egress"]),
        ("unscripted", lambda _: answer(), ["unscripted"]),
        ("unused", unused, ["unused"]),
        ("again", scripted, []),
    ]:
        verdict = test(name, work, fixture)
        assert kinds(verdict) == expected, (name, verdict)
    assert server.poll() is None
    assert "sleep 601" in call("scope.close", scope=fixture)["report"]
    assert kinds(test("failed", unused, failed=True)) == []
    printed = test("prints", id, output={"log": "key " + os.environ["OPENAI_API_KEY"]})
    assert kinds(printed) == ["credential-leak"], printed
    assert os.environ["OPENAI_API_KEY"] not in json.dumps(printed)
    print("reached the end")


def each_joined_scope_gets_its_own_findings():
    settings = json.dumps({"fake": {"openai": {}}, "sandbox": {"grace": "50ms"}})
    code, said = inside(
        "joined_scopes", "--settings", settings, "--out", os.path.expanduser("~/results")
    )
    assert code == 1 and "`leaks` did not pass" in said, said
    with open(os.path.expanduser("~/results/summary.json")) as summary:
        statuses = {it["name"]: it["status"] for it in json.load(summary)["scenarios"]}
    assert (statuses["exec"], statuses["again"], statuses["writes"]) == (
        "passed",
        "passed",
        "failed",
    ), said


def overreaching():
    call, root = connect()
    socket.create_connection(("early.example", 443)).close()
    allow = [{"kind": "egress"}]
    for method, params in [("add", {"allow": allow}), ("reset", {"part": "rules"}), ("close", {})]:
        assert call.refusal(f"scope.{method}", scope=root, **params).code == 1
    assert call.refusal("sandbox.boot").code == 1

    scope = call("scope.open", outer=root, name="later", join=True)["scope"]
    call("scope.add", scope=scope, allow=allow)
    fake = {
        "shop": {"kind": "http", "hosts": ["shop.example"], "openapi": os.path.abspath("api.json")}
    }
    assert "file of the host" in str(call.refusal("scope.add", scope=scope, fake=fake))
    assert connect()[0].refusal("scope.close", scope=scope).code == 1
    call("scope.close", scope=scope)

    call("scope.open", outer=root, name="abandoned", join=True)
    socket.create_connection(("late.example", 443)).close()
    print("reached the end")


def excusing():
    call, root = connect()
    scope = call("scope.open", outer=root, name="retried", join=True)["scope"]
    socket.create_connection(("telemetry.example", 443)).close()
    call("scope.close", scope=scope, failed=True)
    print("reached the end")


def nothing_inside_widens_the_sandbox_or_erases_a_finding():
    code, said = inside("excusing")
    assert code == 1 and "`retried` did not pass" in said and "telemetry.example" in said, said
    code, said = inside("overreaching")
    assert code == 1 and "early.example" in said and "late.example" in said, said
    plain = [
        os.environ["BACKLOT"],
        "exec",
        "--",
        "sh",
        "-c",
        'test -z "$BACKLOT_CONTROL$(ls /run/*.sock)"',
    ]
    assert subprocess.run(plain, capture_output=True, check=False).returncode == 0


if __name__ == "__main__":
    globals()[sys.argv[1]]()
