import uuid

from django.db import models
from django.utils import timezone

from streaming import money
from streaming.models import Plan, Subscription
from streaming.models.plans import AMOUNT


class InvoiceState(models.TextChoices):
    OPEN = "open"
    PAID = "paid"
    VOID = "void"  # Cancelled, forgiven or paid elsewhere.
    UNBILLED = "unbilled"  # The period passed before we could charge for it.
    UNCOLLECTIBLE = "uncollectible"


class Invoice(models.Model):
    """One period of a subscription, at the price that it had when the period fell due."""

    State = InvoiceState

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    subscription = models.ForeignKey(
        Subscription, models.PROTECT, related_name="invoices", db_index=False
    )
    plan = models.ForeignKey(Plan, models.PROTECT, related_name="+", db_index=False)
    period_start = models.DateTimeField()
    period_end = models.DateTimeField()
    amount = models.DecimalField(**AMOUNT)
    currency = models.CharField(max_length=3)
    state = models.CharField(max_length=13, choices=InvoiceState, default=InvoiceState.OPEN)
    created_at = models.DateTimeField(default=timezone.now)
    closed_at = models.DateTimeField(null=True)

    class Meta:
        default_permissions = ["view"]
        permissions = [("void_invoice", "Can forgive an invoice")]
        constraints = [
            models.UniqueConstraint(
                fields=["subscription", "period_start"], name="one_invoice_per_period"
            ),
            models.CheckConstraint(
                condition=models.Q(period_end__gt=models.F("period_start"), amount__gte=0),
                name="invoice_is_sound",
            ),
        ]
        indexes = [
            # The lists, whole and by state.
            models.Index(fields=["created_at", "id"], name="invoice_by_time"),
            models.Index(fields=["state", "created_at", "id"], name="invoice_by_state"),
        ]

    def __str__(self) -> str:
        return f"{money.show(self.amount, self.currency)} from {self.period_start:%Y-%m-%d}"
