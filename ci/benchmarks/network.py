"""What a fake costs: the first request, and each one after it."""

import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from measure import BACKLOT, TOOLS, Row, free_port, median_ms, medians, output, scenario, server

ENGINES = Path(__file__).resolve().parent.parent / "engines" / "run"
FAKE = """
[fake.api]
kind = "http"
hosts = ["api.example"]
routes = [{ path = "/", body = "hello" }]
"""
ADDON = """
from mitmproxy import http
def running(): print("answering")
def request(flow): flow.response = http.Response.make(200, b"hello")
"""
NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr notice; events {}
http {
    access_log off; keepalive_requests 1000000000;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    uwsgi_temp_path .; scgi_temp_path .;
    server {
        listen 127.0.0.1:PORT ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem; root .;
    }
}
"""
WRK = ["wrk", "--threads=1", "--connections=16", "--duration=5s"]


def mitmdump(port: int, *launcher: str) -> AbstractContextManager[None]:
    """It answers every request itself, and never connects to the host that it is set up for."""
    Path("addon.py").write_text(ADDON)
    settings = ["connection_strategy=lazy", "upstream_cert=false", "confdir=mitm", "flow_detail=0"]
    return server(
        "answering",
        *launcher,
        TOOLS / "mitmproxy/bin/mitmdump",
        "--scripts=addon.py",
        f"--mode=reverse:https://localhost:1@127.0.0.1:{port}",
        *(f"--set={setting}" for setting in settings),
    )


@contextmanager
def dockerd() -> Iterator[tuple[list[str], list[str]]]:
    """The command line of its client, and the one that enters its network."""
    with (
        tempfile.TemporaryDirectory(dir="/var/tmp") as folder,
        subprocess.Popen(
            [ENGINES, "docker", folder], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as engine,
    ):
        lines = iter(engine.stdout or [])
        pid, _ready = next(lines).split()[1], next(lines)
        yield ["docker", f"--host=unix://{folder}/engine.sock"], ["nsenter", "-n", f"-t{pid}"]


def first_request() -> Iterator[Row]:
    step = '[[step]]\nrun = ["curl", "-fsS", "https://api.example/"]\nstdout = "hello"\n'
    run = [BACKLOT, "run", scenario("request", FAKE + step)]

    # The image is the host's own curl, so that both sides run the same client.
    Path("image").mkdir()
    for name in ("bin", "lib", "lib64"):
        Path("image", name).symlink_to(f"usr/{name}")
    with dockerd() as (docker, in_its_network):
        with mitmdump(443, *in_its_network):
            output("cp", "mitm/mitmproxy-ca-cert.pem", "image/ca.pem")
        output("tar", "-cf", "image.tar", "-C", "image", ".")
        output(*docker, "import", "image.tar", "client")
        container = [*docker, "run", "--rm", "--network=host", "--volume=/usr:/usr:ro", "client"]
        curl = ["/usr/bin/curl", "-fsS", "--cacert", "/ca.pem", "--resolve"]

        def glued_ms() -> float:
            began = time.perf_counter()
            with mitmdump(443, *in_its_network):
                output(*container, *curl, "api.example:443:127.0.0.1", "https://api.example/")
            return 1000 * (time.perf_counter() - began)

        ours, theirs = medians(9, lambda: median_ms(20, run)[0], glued_ms)
    peer = "mitmdump, and curl in Docker"
    yield Row("one scenario with an HTTPS request", ours, peer, theirs, "ms", 1 / 30)


def rate(*command: str) -> float:
    report = output(*command)
    found = re.search(r"Requests/sec: +([\d.]+)", report)
    if not found or "Non-2xx" in report or "Socket errors" in report:
        raise RuntimeError(report)
    return float(found[1])


def nginx(port: int) -> AbstractContextManager[None]:
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", "key.pem"]
    output("openssl", "req", "-x509", *key, "-subj", "/CN=localhost", "-out", "cert.pem")
    Path("hello").write_text("hello")
    Path("nginx.conf").write_text(NGINX.replace("PORT", str(port)))
    options = ["-p", str(Path.cwd()), "-c", "nginx.conf", "-e", "stderr"]
    return server("getrlimit", TOOLS / "nginx/usr/sbin/nginx", *options)


def requests() -> Iterator[Row]:
    Path("fake.toml").write_text(FAKE + '[[allow]]\nkind = "limit"\n')

    def peer_rate(serve: Callable[[int], AbstractContextManager[None]]) -> float:
        port = free_port()
        with serve(port):
            return rate(*WRK, f"https://127.0.0.1:{port}/hello")

    ours, proxied, static = medians(
        3,
        lambda: rate(BACKLOT, "exec", "--use=fake.toml", "--", *WRK, "https://api.example/"),
        lambda: peer_rate(mitmdump),
        lambda: peer_rate(nginx),
    )
    work = "requests to a fake over TLS"
    yield Row(work, ours, "mitmproxy", proxied, "/s", 1 / 20)
    yield Row(work, ours, "nginx", static, "/s", 3)
