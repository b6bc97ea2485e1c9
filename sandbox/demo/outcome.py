"""What became of a sample, by the gateway's ledger, the bucket's bytes and the partner's folder."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from sandbox.demo.sample import PARTNER, Sample
from sandbox.gateway.control import Control
from sandbox.gateway.ledger import Object
from sandbox.servers import Bucket, Sftp
from streaming import money
from streaming.models import Subscription, Video


@dataclass(frozen=True)
class Stored:
    key: str
    size: int
    sha256: str


@dataclass(frozen=True)
class Outcome:
    sample: Sample
    charges: list[Object]  # Those of earlier demos too, which must not be repeated.
    declines: dict[str, str]  # By the gateway's customer.
    objects: list[Stored]
    left_on_sftp: list[str]

    @classmethod
    def read(cls, sample: Sample, gateway: Control, bucket: Bucket, sftp: Sftp) -> Self:
        customers = {each["id"]: each["customer"] for each in gateway.ledger("payment_intent")}
        declines = {
            customers[each["payment_intent"]]: each["behaviour"]
            for each in gateway.ledger("confirmation")
            if each["behaviour"] != "succeeds" and each["payment_intent"] in customers
        }
        videos = Video.objects.filter(partner=PARTNER)
        earlier = set(videos.exclude(path__in=sample.checksums).values_list("key", flat=True))
        objects = []
        for key in bucket.list_keys():
            if PARTNER in key and key not in earlier:
                content = bucket.read(key)
                objects.append(Stored(key, len(content), hashlib.sha256(content).hexdigest()))
        left = [path for path in sample.checksums if (sftp.root / PARTNER / path).exists()]
        return cls(sample, gateway.charges(), declines, objects, left)

    def charges_of(self, subscription: Subscription) -> list[Object]:
        customer = subscription.customer.gateway_customer
        return [charge for charge in self.charges if charge["customer"] == customer]

    def decline_of(self, subscription: Subscription) -> str | None:
        return self.declines.get(subscription.customer.gateway_customer)

    def copies_of(self, path: str) -> list[Stored]:
        return [each for each in self.objects if each.sha256 == self.sample.checksums[path]]

    def problems(self) -> list[str]:
        return [*self._billing_problems(), *self._video_problems()]

    def _billing_problems(self) -> Iterator[str]:
        for subscription in self.sample.paying:
            currency = subscription.plan.currency
            price = (money.to_minor(subscription.plan.price, currency), currency.lower())
            taken = [(each["amount"], each["currency"]) for each in self.charges_of(subscription)]
            if taken != [price]:
                yield f"{subscription.customer} was charged {taken}, not {[price]}"
        for subscription in [*self.sample.declining, *self.sample.not_due]:
            if self.charges_of(subscription):
                yield f"{subscription.customer} was charged, and should not have been"
        for subscription in self.sample.declining:
            if not self.decline_of(subscription):
                yield f"{subscription.customer}'s card was never tried"
        periods = Counter(
            (charge["customer"], charge["metadata"].get("period_start")) for charge in self.charges
        )
        for (customer, start), count in periods.items():
            if count > 1:
                yield f"{customer} paid {count} times for the period from {start}"

    def _video_problems(self) -> Iterator[str]:
        for path in self.sample.checksums:
            if (count := len(self.copies_of(path))) != 1:
                yield f"S3 holds {count} copies of {path}"
        for path in self.left_on_sftp:
            yield f"{path} is still on the SFTP server"
