"""Drives many attempts at once: threads wait for the gateway, and only this one writes rows.

So a charger needs one database connection however slow the gateway is, and writes in batches.
"""

import logging
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Literal

from django.conf import settings

from payments.charging import invoicing, metadata, preconfirm, rate_limit, settlement
from payments.gateway import (
    Gateway,
    GatewayError,
    Intent,
    NoAnswer,
    Rejected,
    Throttled,
    Unauthorized,
)
from payments.models import PaymentAttempt
from showrunner.scheduler import context
from streaming.models.subscriptions import SubscriptionQuerySet

logger = logging.getLogger(__name__)

State = PaymentAttempt.State
Step = Literal["create", "confirm", "cancel"]

TICK = 0.1
PAUSE_WHEN_THROTTLED = 0.3  # On average, over all the sends of a call.
SENDS = {Throttled: 12, NoAnswer: 3}
FAILURES_IN_A_ROW = 20


@dataclass
class Charge:
    attempt: PaymentAttempt
    metadata: dict[str, str]
    step: Step = "create"
    intent_id: str = ""
    sends: int = 0


class Charger:
    def __init__(self, gateway: Gateway, due: SubscriptionQuerySet, return_url: str = "") -> None:
        """With `return_url`, the customer is present and can be sent to their bank."""
        self.gateway = gateway
        self.due = due
        self.return_url = return_url
        self.tally: Counter[str] = Counter()
        self.fault: GatewayError | None = None
        self._installation = metadata.installed_at()
        self._more = True
        self._failures = 0
        self._last_error: GatewayError | None = None
        self._paused_until = self._received_at = 0.0
        self._waiting: dict[Step, list[Charge]] = {"create": [], "confirm": [], "cancel": []}
        self._turns = {step: rate_limit.Turns(step) for step in self._waiting}
        self._calls: dict[Future[Intent], Charge] = {}
        self._pool = ThreadPoolExecutor(settings.BILLING_CONCURRENCY, "gateway")

    def add(self, attempt: PaymentAttempt) -> None:
        """Carry out an attempt that has been committed already."""
        charge = Charge(attempt, metadata.describe(attempt, self._installation))
        self._waiting["create"].append(charge)

    def run(self, report: Callable[[int], None] = lambda done: None) -> Counter[str]:
        try:
            while self._more or self._in_hand():
                if time.monotonic() >= self._paused_until:
                    self._send_cancels()
                    self._send_confirms()
                    self._send_creates()
                if self._calls:
                    self._receive()
                elif self._in_hand() or (self._more and settings.BILLING_RATE):
                    time.sleep(TICK / 5)
                report(self.tally.total())
        finally:
            self._pool.shutdown(wait=False, cancel_futures=True)
            for charge in self._in_hand():
                settlement.give_up(charge.attempt.pk, "The charger was interrupted.")
        if self.tally[State.ABANDONED] == self.tally.total():  # Not one got through.
            self.fault = self._last_error
        return self.tally

    def _in_hand(self) -> list[Charge]:
        waiting = (charge for charges in self._waiting.values() for charge in charges)
        return [*self._calls.values(), *waiting]

    def _send_creates(self) -> None:
        waiting = self._waiting["create"]
        room = settings.BILLING_CONCURRENCY - len(self._in_hand()) if self._more else 0
        turns = self._turns["create"].take(len(waiting) + room)
        began = time.monotonic()
        if (wanted := len(turns) - len(waiting)) > 0:
            opened = invoicing.open_due(self.due, wanted, present=bool(self.return_url))
            self._more = len(opened) == wanted and "held" not in opened
            self.tally.update(each for each in opened if isinstance(each, str) and each != "held")
            for each in opened:
                if not isinstance(each, str):
                    self.add(each)
        for turn in turns[: len(waiting)]:
            self._send(waiting.pop(0), began + turn)

    def _send_confirms(self) -> None:
        waiting = self._waiting["confirm"]
        turns = self._turns["confirm"].take(len(waiting))
        if not turns:
            return
        began = time.monotonic()
        intent_ids = {each.attempt.pk: each.intent_id for each in waiting[: len(turns)]}
        approved, held = preconfirm.approve(intent_ids)
        self._more &= not held
        for turn in turns:
            if (charge := waiting.pop(0)).attempt.pk in approved:
                self._send(charge, began + turn)
            else:
                self._queue(charge, "cancel")

    def _send_cancels(self) -> None:
        waiting = self._waiting["cancel"]
        for turn in self._turns["cancel"].take(len(waiting)):
            self._send(waiting.pop(0), time.monotonic() + turn)

    def _queue(self, charge: Charge, step: Step) -> None:
        if step != charge.step:
            charge.step, charge.sends = step, 0
        self._waiting[step].append(charge)

    def _send(self, charge: Charge, at: float) -> None:
        charge.sends += 1
        self._calls[self._pool.submit(self._call, charge, at)] = charge

    def _call(self, charge: Charge, at: float) -> Intent:
        """Runs in a thread of the pool, and must not touch the database."""
        time.sleep(max(0, at - time.monotonic()))
        attempt, key = charge.attempt, f"{charge.attempt.pk}-{charge.step}"
        if charge.step == "cancel":
            return self.gateway.cancel(charge.intent_id)
        if charge.step == "confirm":
            return self.gateway.confirm(charge.intent_id, key=key, return_url=self.return_url)
        return self.gateway.create_intent(
            attempt.amount,
            attempt.currency,
            customer=attempt.subscription.customer.gateway_customer,
            payment_method=attempt.payment_method,
            metadata=charge.metadata,
            key=key,
        )

    def _receive(self) -> None:
        # Writing rows counts towards the tick.
        done, _ = wait(self._calls, timeout=max(0, self._received_at + TICK - time.monotonic()))
        self._received_at = time.monotonic()
        answered: dict[str, tuple[Charge, Intent]] = {}
        for call, charge in [each for each in self._calls.items() if each[0] in done]:
            try:
                intent = call.result()
            except GatewayError as error:
                self._handle(charge, error)
            else:
                if charge.step == "create":
                    charge.intent_id = intent.id
                    self._queue(charge, "confirm")
                else:
                    self._failures = 0
                    answered[intent.id] = charge, intent
        if answered:
            self._settle(answered)
        for call in done:  # Only now, so that an interruption finds them still in hand.
            del self._calls[call]

    def _settle(self, answered: dict[str, tuple[Charge, Intent]]) -> None:
        for attempt in settlement.settle(intent for _, intent in answered.values()):
            charge, _ = answered[str(attempt.intent_id)]
            if attempt.state not in (State.PENDING, State.UNKNOWN):
                self._finish(attempt)
            elif charge.step == "confirm":
                self._queue(charge, "cancel")
            else:
                self._finish(*settlement.give_up(attempt.pk, "The intent could not be cancelled."))

    def _handle(self, charge: Charge, error: GatewayError) -> None:
        if isinstance(error, Throttled):
            # At the gateway's very limit, jitter alone gets a call throttled now and then. That
            # must cost little, so only a call that is throttled again and again pauses us for long.
            pause = PAUSE_WHEN_THROTTLED * charge.sends / (SENDS[Throttled] / 2)
            self._paused_until = max(self._paused_until, time.monotonic() + pause)
        # A confirm that got no answer may have presented the card, so it is never sent again.
        unknown = charge.step == "confirm" and isinstance(error, NoAnswer)
        if not unknown and charge.sends < SENDS.get(type(error), 1):
            self._queue(charge, charge.step)
            return
        rejection = error if isinstance(error, Rejected) else None
        if not rejection:
            self._failures += 1
            if isinstance(error, Unauthorized) or self._failures >= FAILURES_IN_A_ROW:
                self._more, self.fault = False, error
            self._last_error = error
        self._finish(*settlement.give_up(charge.attempt.pk, str(error), rejection))

    def _finish(self, attempt: PaymentAttempt) -> None:
        self.tally[attempt.state] += 1
        context.touched(attempt)
        if attempt.state in (State.UNKNOWN, State.ABANDONED):
            logger.warning("Attempt %s is %s. %s", attempt.pk, attempt.state, attempt.detail)
