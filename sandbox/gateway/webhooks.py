"""Signed webhooks, sent in the background and tried again as Stripe does, only sooner."""

import hmac
import json
import queue
import threading
import time
import urllib.request

from sandbox.gateway.ledger import Object

TRIES = 8
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def sign(body: bytes, secret: str, at: int | None = None) -> str:
    """The value of the Stripe-Signature header."""
    at = at or int(time.time())
    digest = hmac.new(secret.encode(), b"%d.%s" % (at, body), "sha256").hexdigest()
    return f"t={at},v1={digest}"


class Webhooks:
    def __init__(self, url: str, secret: str) -> None:
        self.url = url
        self.secret = secret
        self._waiting: queue.SimpleQueue[tuple[Object, int] | None] = queue.SimpleQueue()
        threading.Thread(target=self._work, daemon=True).start()

    def send_now(self, event: Object) -> bool:
        if not self.url:
            return True
        body = json.dumps(event).encode()
        headers = {"Content-Type": "application/json", "Stripe-Signature": sign(body, self.secret)}
        try:
            DIRECT.open(urllib.request.Request(self.url, body, headers), timeout=10).close()
        except OSError:
            return False
        return True

    def send_soon(self, event: Object) -> None:
        self._waiting.put((event, 1))

    def close(self) -> None:
        self._waiting.put(None)

    def _work(self) -> None:
        later: list[tuple[float, Object, int]] = []
        while True:
            try:
                if (item := self._waiting.get(timeout=1)) is None:
                    return
            except queue.Empty:
                now = time.monotonic()
                for _, event, tries in (entry for entry in later if entry[0] <= now):
                    self._waiting.put((event, tries + 1))
                later = [entry for entry in later if entry[0] > now]
                continue
            event, tries = item
            if not self.send_now(event) and tries < TRIES:
                later.append((time.monotonic() + 2**tries, event, tries))
