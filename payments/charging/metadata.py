"""What an intent says about itself, so that the gateway alone can tell what has been paid."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self
from uuid import UUID

from django.db.migrations.recorder import MigrationRecorder

from payments.gateway import Intent
from payments.models import PaymentAttempt


@dataclass(frozen=True)
class Label:
    attempt: UUID
    subscription: UUID
    period_start: datetime
    period_end: datetime
    anchor: datetime
    plan: str
    customer_id: str
    email: str
    installation: str

    @classmethod
    def read(cls, intent: Intent) -> Self | None:
        """None if the intent is not one of ours."""
        said = intent.metadata
        try:
            return cls(
                UUID(said["attempt"]),
                UUID(said["subscription"]),
                datetime.fromisoformat(said["period_start"]),
                datetime.fromisoformat(said["period_end"]),
                datetime.fromisoformat(said["anchor"]),
                *(said[name] for name in ("plan", "customer_id", "email", "installation")),
            )
        except (KeyError, ValueError):
            return None


def installed_at() -> datetime:
    """When this database was made. A restore keeps it, so it tells our intents from a twin's."""
    first = MigrationRecorder.Migration.objects.filter(app="payments").earliest("applied")
    applied: datetime = first.applied
    return applied.astimezone(UTC)


def describe(attempt: PaymentAttempt, installation: datetime) -> dict[str, str]:
    subscription, invoice = attempt.subscription, attempt.invoice
    return {
        "attempt": str(attempt.pk),
        "invoice": str(invoice.pk),
        "subscription": str(subscription.key),
        "customer_id": subscription.customer.external_id,
        "period_start": invoice.period_start.astimezone(UTC).isoformat(),
        "period_end": invoice.period_end.astimezone(UTC).isoformat(),
        "anchor": subscription.anchor.astimezone(UTC).isoformat(),
        "plan": subscription.plan.code,
        "email": subscription.customer.email,
        "installation": installation.isoformat(),
    }
