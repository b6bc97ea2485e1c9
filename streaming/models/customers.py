from django.db import models
from django.db.models.functions import Upper
from django.utils import timezone

from streaming.models.versioned import Versioned


class Customer(Versioned):
    external_id = models.CharField(
        "customer id", max_length=100, unique=True, help_text="The id in your own systems."
    )
    email = models.EmailField()
    gateway_customer = models.CharField(
        max_length=255, blank=True, help_text="The customer's id at Stripe: cus_..."
    )
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    class Meta:
        indexes = [
            models.Index(Upper("email"), name="customer_by_email"),
            # Whose payment is this? Asked by reconciliation and by the import.
            models.Index(fields=["gateway_customer"], name="customer_by_gateway_id"),
        ]

    def __str__(self) -> str:
        return self.external_id
