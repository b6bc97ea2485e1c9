"""Prints an outcome."""

from collections import Counter

from rich.console import Console
from rich.filesize import decimal
from rich.table import Table

from sandbox.demo.outcome import Outcome
from streaming import money


def show(outcome: Outcome, console: Console) -> None:
    console.print("\nCharged, as read back from the gateway", style="bold")
    console.print(_charges(outcome))
    console.print("\nStored, as read back from S3", style="bold")
    console.print(_videos(outcome))


def _charges(outcome: Outcome) -> Table:
    sample = outcome.sample
    table = Table("customers", "plan", "outcome", box=None, padding=(0, 0, 0, 2))
    paid = Counter(
        (subscription.plan.name, charge["amount"], charge["currency"].upper())
        for subscription in sample.paying
        for charge in outcome.charges_of(subscription)
    )
    for (plan, units, currency), count in sorted(paid.items()):
        amount = money.show(money.from_minor(units, currency), currency)
        table.add_row(str(count), plan, f"paid {amount} each")
    for subscription in sample.declining:
        if reason := outcome.decline_of(subscription):
            table.add_row("1", subscription.plan.name, f"declined: {reason.replace('_', ' ')}")
    left_alone = [each for each in sample.not_due if not outcome.charges_of(each)]
    table.add_row(str(len(left_alone)), "", "not due, and not charged")
    return table


def _videos(outcome: Outcome) -> Table:
    table = Table("video", "size", "SHA-256, equal to the source's", box=None, padding=(0, 0, 0, 2))
    for path in outcome.sample.checksums:
        for stored in outcome.copies_of(path):
            table.add_row(path, decimal(stored.size), stored.sha256[:16])
    return table
