import signal
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Events(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(b"data: hello\n\n")
        self.rfile.read()  # until the client hangs up


signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
with ThreadingHTTPServer(("127.0.0.1", 8000), Events) as server:
    server.daemon_threads = False
    threading.Thread(target=server.serve_forever, args=[0.05]).start()
    signal.sigwait([signal.SIGTERM])
    server.shutdown()
