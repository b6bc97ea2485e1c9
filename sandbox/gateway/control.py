"""Steers a running stand-in and reads its ledger, for the demo, the tests and the benchmarks."""

from typing import Any

import httpx

from sandbox.gateway.ledger import Object


class Control:
    def __init__(self, url: str, api_key: str) -> None:
        self.url = url
        self.api_key = api_key
        self.http = httpx.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {api_key}"},
            timeout=60,
            trust_env=False,
            verify=False,  # The stand-in speaks plain HTTP, and loading certificates is slow.
        )

    def set_faults(self, *rules: Object, **switches: Any) -> None:
        """Replace every fault, and let stalled requests go on. See `faults.py` for the names."""
        self.post("/sandbox/faults", rules=rules, **switches)

    def seen(self, name: str) -> int:
        """How many requests a route has had, or how often an effect has struck."""
        return int(self._get("/sandbox/faults").get(name, 0))

    def set_card(self, payment_method: str, behaviour: str) -> None:
        """Make a card `succeeds`, `processing` or `missing`, or decline with the given code."""
        self.post("/sandbox/cards", **{payment_method: behaviour})

    def finish(self, intent: str, behaviour: str = "succeeds") -> None:
        self.post(f"/sandbox/payment_intents/{intent}/finish", behaviour=behaviour)

    def dispute(self, intent: str, status: str = "needs_response") -> None:
        self.post(f"/sandbox/payment_intents/{intent}/dispute", status=status)

    def ledger(self, kind: str) -> list[Object]:
        """Every `payment_intent`, `confirmation`, `refund`, `dispute` or `event`, oldest first."""
        return list(self._get(f"/sandbox/ledger/{kind}")["data"])

    def charges(self) -> list[Object]:
        """The intents that took money."""
        return [each for each in self.ledger("payment_intent") if each["status"] == "succeeded"]

    def post(self, path: str, /, **params: Any) -> Object:
        return dict(self.http.post(path, json=params).raise_for_status().json())

    def _get(self, path: str) -> Object:
        return dict(self.http.get(path).raise_for_status().json())
