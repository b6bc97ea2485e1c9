"""A webhook receiver on 127.0.0.1 that can be taken down, stalled and made to fail."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace


class Receiver:
    """`answer(request)` returns a status, or (status, headers). It may block."""

    def __init__(self):
        self.port = 0
        self.requests = []
        self.accepted = []
        self.answer = lambda request: 204
        self.released = threading.Event()
        self._server = None

    def __enter__(self):
        self.up()
        return self

    def __exit__(self, *exception):
        self.released.set()
        self.down()

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/"

    @property
    def data(self):
        """The data of each accepted event, in the order of arrival."""
        return [event["data"] for event in self.accepted]

    def stall(self, request):
        self.released.wait(120)
        return 204

    def up(self, tls=None):
        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler, False)
        self._server.request_queue_size = 64
        self._server.server_bind()
        self._server.server_activate()
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self._server.receiver, self.port = self, self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def down(self):
        if self._server:
            self._server.shutdown()
            self._server.server_close()
            self._server = None


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        receiver = self.server.receiver
        body = self.rfile.read(length := int(self.headers.get("Content-Length", 0)))
        if len(body) < length:  # The sender was killed.
            return
        event = json.loads(body or "null")
        request = SimpleNamespace(
            path=self.path, headers=dict(self.headers), body=body, event=event, out=self.wfile
        )
        receiver.requests.append(request)
        with suppress(OSError):
            answer = receiver.answer(request)
            status, headers = answer if isinstance(answer, tuple) else (answer, {})
            if status < 300:
                receiver.accepted.append(event)
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()

    do_GET = do_POST

    def log_message(self, *args):
        pass
