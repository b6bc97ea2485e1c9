import uuid

import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("streaming", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Mark",
            fields=[
                ("name", models.CharField(max_length=50, primary_key=True, serialize=False)),
                ("at", models.DateTimeField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Hold",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("manual", "By hand"),
                            ("ceiling", "Daily ceiling"),
                            ("declines", "Burst of declines"),
                            ("price", "Price jump"),
                        ],
                        default="manual",
                        max_length=10,
                    ),
                ),
                ("reason", models.TextField()),
                ("price", models.CharField(blank=True, editable=False, max_length=100)),
                ("placed_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("placed_by", models.CharField(blank=True, max_length=200)),
                ("released_at", models.DateTimeField(null=True)),
                ("released_by", models.CharField(blank=True, max_length=200)),
            ],
            options={
                "permissions": [("release_hold", "Can release a hold")],
                "default_permissions": ["view", "add"],
                "constraints": [
                    models.UniqueConstraint(
                        models.Value(True),
                        condition=models.Q(("released_at", None)),
                        name="one_active_hold",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Invoice",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=uuid.uuid4, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("period_start", models.DateTimeField()),
                ("period_end", models.DateTimeField()),
                ("amount", models.DecimalField(decimal_places=3, max_digits=12)),
                ("currency", models.CharField(max_length=3)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("open", "Open"),
                            ("paid", "Paid"),
                            ("void", "Void"),
                            ("unbilled", "Unbilled"),
                            ("uncollectible", "Uncollectible"),
                        ],
                        default="open",
                        max_length=13,
                    ),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("closed_at", models.DateTimeField(null=True)),
                (
                    "plan",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="streaming.plan",
                    ),
                ),
                (
                    "subscription",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="invoices",
                        to="streaming.subscription",
                    ),
                ),
            ],
            options={
                "permissions": [("void_invoice", "Can forgive an invoice")],
                "default_permissions": ["view"],
            },
        ),
        migrations.CreateModel(
            name="Mismatch",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("only_at_gateway", "Only at the gateway"),
                            ("not_at_gateway", "Not paid at the gateway"),
                            ("amount", "Amounts differ"),
                            ("paid_twice", "Paid twice"),
                            ("not_owed", "Paid, but no longer owed"),
                        ],
                        max_length=20,
                    ),
                ),
                ("gateway_id", models.CharField(max_length=255)),
                ("detail", models.TextField()),
                ("found_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("resolved_at", models.DateTimeField(null=True)),
                ("resolved_by", models.CharField(blank=True, max_length=200)),
                (
                    "subscription",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="streaming.subscription",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "mismatches",
                "permissions": [
                    ("resolve_mismatch", "Can reconcile, and mark a mismatch as resolved")
                ],
                "default_permissions": ["view"],
            },
        ),
        migrations.CreateModel(
            name="Notice",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=uuid.uuid4, editable=False, primary_key=True, serialize=False
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("receipt", "Receipt"),
                            ("payment_failed", "Payment failed"),
                            ("ended", "Subscription ended"),
                        ],
                        max_length=20,
                    ),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "send_at",
                    models.DateTimeField(help_text="Empty once it is sent or given up.", null=True),
                ),
                ("sent_at", models.DateTimeField(null=True)),
                ("tries", models.PositiveSmallIntegerField(default=0)),
                ("error", models.TextField(blank=True)),
                (
                    "invoice",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="payments.invoice",
                    ),
                ),
                (
                    "subscription",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="notices",
                        to="streaming.subscription",
                    ),
                ),
            ],
            options={
                "verbose_name": "customer email",
                "default_permissions": ["view"],
            },
        ),
        migrations.CreateModel(
            name="PaymentAttempt",
            fields=[
                ("version", models.PositiveIntegerField(default=1, editable=False)),
                (
                    "id",
                    models.UUIDField(
                        default=uuid.uuid4, editable=False, primary_key=True, serialize=False
                    ),
                ),
                (
                    "number",
                    models.PositiveSmallIntegerField(
                        default=1,
                        help_text="One more than the declines that came before it.",
                        verbose_name="try",
                    ),
                ),
                ("amount", models.DecimalField(decimal_places=3, max_digits=12)),
                ("currency", models.CharField(max_length=3)),
                ("payment_method", models.CharField(max_length=255)),
                ("customer_present", models.BooleanField(default=False)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("pending", "Pending"),
                            ("unknown", "Unknown"),
                            ("processing", "Processing"),
                            ("authenticating", "Authenticating"),
                            ("succeeded", "Succeeded"),
                            ("declined", "Declined"),
                            ("needs_action", "Needs action"),
                            ("abandoned", "Abandoned"),
                        ],
                        default="pending",
                        max_length=14,
                    ),
                ),
                ("intent_id", models.CharField(max_length=255, null=True, verbose_name="intent")),
                ("decline_code", models.CharField(blank=True, max_length=100)),
                ("hard_decline", models.BooleanField(default=False)),
                ("detail", models.TextField(blank=True)),
                ("action_url", models.TextField(blank=True)),
                ("session_pid", models.IntegerField(editable=False, null=True)),
                ("requested_at", models.DateTimeField()),
                (
                    "confirmed_at",
                    models.DateTimeField(help_text="When the card was presented.", null=True),
                ),
                (
                    "acknowledged_at",
                    models.DateTimeField(help_text="When the outcome became known.", null=True),
                ),
                (
                    "checked_at",
                    models.DateTimeField(
                        help_text="When the gateway last told its state.", null=True
                    ),
                ),
                (
                    "invoice",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="attempts",
                        to="payments.invoice",
                    ),
                ),
                (
                    "subscription",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="attempts",
                        to="streaming.subscription",
                    ),
                ),
            ],
            options={
                "permissions": [
                    ("settle_paymentattempt", "Can have a payment looked up at the gateway")
                ],
                "default_permissions": ["view"],
            },
        ),
        migrations.CreateModel(
            name="Dispute",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("gateway_id", models.CharField(max_length=255, unique=True)),
                ("amount", models.DecimalField(decimal_places=3, max_digits=12)),
                ("currency", models.CharField(max_length=3)),
                ("status", models.CharField(help_text="As the gateway names it.", max_length=50)),
                ("reason", models.CharField(blank=True, max_length=100)),
                ("opened_at", models.DateTimeField()),
                (
                    "attempt",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="disputes",
                        to="payments.paymentattempt",
                        verbose_name="payment",
                    ),
                ),
            ],
            options={
                "default_permissions": ["view"],
            },
        ),
        migrations.CreateModel(
            name="Refund",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=uuid.uuid4, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("amount", models.DecimalField(decimal_places=3, max_digits=12)),
                ("currency", models.CharField(max_length=3)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("unknown", "Unknown"),
                            ("processing", "Processing"),
                            ("succeeded", "Succeeded"),
                            ("failed", "Failed"),
                        ],
                        default="unknown",
                        max_length=10,
                    ),
                ),
                ("gateway_id", models.CharField(max_length=255, null=True)),
                ("reason", models.CharField(blank=True, max_length=500)),
                ("detail", models.TextField(blank=True)),
                ("requested_by", models.CharField(max_length=200)),
                ("requested_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("acknowledged_at", models.DateTimeField(null=True)),
                (
                    "attempt",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="refunds",
                        to="payments.paymentattempt",
                        verbose_name="payment",
                    ),
                ),
            ],
            options={
                "default_permissions": ["view", "add"],
            },
        ),
        migrations.AddIndex(
            model_name="invoice",
            index=models.Index(fields=["created_at", "id"], name="invoice_by_time"),
        ),
        migrations.AddIndex(
            model_name="invoice",
            index=models.Index(fields=["state", "created_at", "id"], name="invoice_by_state"),
        ),
        migrations.AddConstraint(
            model_name="invoice",
            constraint=models.UniqueConstraint(
                fields=("subscription", "period_start"), name="one_invoice_per_period"
            ),
        ),
        migrations.AddConstraint(
            model_name="invoice",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("amount__gte", 0), ("period_end__gt", models.F("period_start"))
                ),
                name="invoice_is_sound",
            ),
        ),
        migrations.AddIndex(
            model_name="mismatch",
            index=models.Index(
                condition=models.Q(("resolved_at", None)), fields=["id"], name="mismatch_open"
            ),
        ),
        migrations.AddConstraint(
            model_name="mismatch",
            constraint=models.UniqueConstraint(
                fields=("gateway_id", "kind"), name="a_mismatch_is_found_once"
            ),
        ),
        migrations.AddIndex(
            model_name="notice",
            index=models.Index(fields=["created_at", "id"], name="notice_by_time"),
        ),
        migrations.AddIndex(
            model_name="notice",
            index=models.Index(
                condition=models.Q(("sent_at", None)), fields=["send_at"], name="notice_unsent"
            ),
        ),
        migrations.AddIndex(
            model_name="paymentattempt",
            index=models.Index(fields=["requested_at", "id"], name="attempt_by_time"),
        ),
        migrations.AddIndex(
            model_name="paymentattempt",
            index=models.Index(fields=["state", "requested_at", "id"], name="attempt_by_state"),
        ),
        migrations.AddIndex(
            model_name="paymentattempt",
            index=models.Index(
                fields=["confirmed_at"],
                include=("state", "currency", "amount", "number"),
                name="attempt_totals",
            ),
        ),
        migrations.AddConstraint(
            model_name="paymentattempt",
            constraint=models.UniqueConstraint(
                condition=models.Q(
                    (
                        "state__in",
                        ["pending", "unknown", "processing", "authenticating", "succeeded"],
                    )
                ),
                fields=("invoice",),
                name="one_unresolved_or_successful_attempt_per_invoice",
            ),
        ),
        migrations.AddConstraint(
            model_name="paymentattempt",
            constraint=models.UniqueConstraint(
                condition=models.Q(
                    ("state__in", ["pending", "unknown", "processing", "authenticating"])
                ),
                fields=("subscription",),
                name="one_unresolved_attempt_per_subscription",
            ),
        ),
        migrations.AddConstraint(
            model_name="paymentattempt",
            constraint=models.UniqueConstraint(
                fields=("intent_id",), name="one_attempt_per_intent"
            ),
        ),
        migrations.AddConstraint(
            model_name="paymentattempt",
            constraint=models.CheckConstraint(
                condition=models.Q(("amount__gt", 0)), name="attempt_amount_positive"
            ),
        ),
        migrations.AddIndex(
            model_name="refund",
            index=models.Index(fields=["requested_at", "id"], name="refund_by_time"),
        ),
        migrations.AddConstraint(
            model_name="refund",
            constraint=models.UniqueConstraint(
                fields=("gateway_id",), name="one_refund_per_gateway_refund"
            ),
        ),
        migrations.AddConstraint(
            model_name="refund",
            constraint=models.UniqueConstraint(
                condition=models.Q(("state", "unknown")),
                fields=("attempt",),
                name="one_unknown_refund_per_payment",
            ),
        ),
        migrations.AddConstraint(
            model_name="refund",
            constraint=models.CheckConstraint(
                condition=models.Q(("amount__gt", 0)), name="refund_amount_positive"
            ),
        ),
    ]
