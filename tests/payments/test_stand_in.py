"""The stand-in behaves as Stripe is documented to, as seen through Stripe's own SDK."""

from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import stripe

from sandbox.gateway.ledger import Ledger
from tests.payments.fixtures import API_KEY, WEBHOOK_SECRET

INTENT = {"amount": 500, "currency": "usd", "payment_method": "pm_card_visa"}


@pytest.fixture
def intents(gateway, monkeypatch):
    monkeypatch.setattr(stripe, "enable_telemetry", False)
    client = stripe.StripeClient(
        API_KEY, base_addresses={"api": gateway.url}, max_network_retries=0
    )
    return client.v1.payment_intents


def test_a_key_replays_its_answer_unless_keys_are_ignored(gateway, intents):
    key = {"idempotency_key": "k"}
    assert intents.create(INTENT, key).id == intents.create(INTENT, key).id
    with pytest.raises(stripe.IdempotencyError):
        intents.create(INTENT | {"amount": 600}, key)

    gateway.set_faults(ignore_idempotency=True)
    assert intents.create(INTENT, key).id != intents.create(INTENT, key).id


def test_a_500_is_replayed_and_a_429_is_not(gateway, intents):
    gateway.set_faults({"effect": "throttle", "times": 1}, {"effect": "error", "times": 1})

    for error in (stripe.RateLimitError, stripe.APIError, stripe.APIError):
        with pytest.raises(error):
            intents.create(INTENT, {"idempotency_key": "k"})


def test_an_intent_succeeds_once_and_a_cancelled_one_never(intents):
    paid, cancelled = intents.create(INTENT), intents.create(INTENT)
    assert intents.confirm(paid.id).status == "succeeded"
    assert intents.cancel(cancelled.id).status == "canceled"

    for call, intent in [
        (intents.confirm, paid),
        (intents.cancel, paid),
        (intents.confirm, cancelled),
    ]:
        with pytest.raises(stripe.InvalidRequestError, match="has a status of"):
            call(intent.id)


def test_lists_page_newest_first_and_unknown_parameters_are_refused(intents):
    made = [intents.create(INTENT).id for _ in range(5)]

    assert [each.id for each in intents.list({"limit": 2}).auto_paging_iter()] == made[::-1]
    with pytest.raises(stripe.InvalidRequestError, match="unknown parameter: amout"):
        intents.create(INTENT | {"amout": 1})


def test_its_webhooks_pass_the_sdks_check(gateway, intents):
    heard = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            signature = self.headers["Stripe-Signature"]
            heard.append(stripe.Webhook.construct_event(body, signature, WEBHOOK_SECRET).type)
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receiver) as receiver:
        gateway.server.webhooks.url = f"http://127.0.0.1:{receiver.server_port}"
        gateway.set_faults(webhook_copies=2)
        intents.confirm(intents.create(INTENT).id)
        receiver.timeout = 30
        receiver.handle_request(), receiver.handle_request()

    assert heard == ["payment_intent.succeeded"] * 2


def test_the_ledger_outlives_a_kill_in_mid_line(tmp_path):
    path = tmp_path / "ledger"
    for _ in range(2):
        ledger = Ledger(path)
        ledger.save(ledger.add("payment_intent", "pi", status="new"), status="succeeded")
        ledger.close()
        path.write_bytes(path.read_bytes() + b'{"id": "pi_cut')

    assert [each["status"] for each in ledger.objects["payment_intent"].values()] == [
        "succeeded"
    ] * 2
