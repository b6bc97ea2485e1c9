import uuid

import django.contrib.postgres.indexes
import django.core.validators
import django.db.models.deletion
import django.db.models.functions.comparison
import django.db.models.functions.datetime
import django.db.models.functions.text
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Customer",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("version", models.PositiveIntegerField(default=1, editable=False)),
                (
                    "external_id",
                    models.CharField(
                        help_text="The id in your own systems.",
                        max_length=100,
                        unique=True,
                        verbose_name="customer id",
                    ),
                ),
                ("email", models.EmailField(max_length=254)),
                (
                    "gateway_customer",
                    models.CharField(
                        blank=True, help_text="The customer's id at Stripe: cus_...", max_length=255
                    ),
                ),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, editable=False),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        django.db.models.functions.text.Upper("email"), name="customer_by_email"
                    ),
                    models.Index(fields=["gateway_customer"], name="customer_by_gateway_id"),
                ],
            },
        ),
        migrations.CreateModel(
            name="Plan",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("version", models.PositiveIntegerField(default=1, editable=False)),
                ("code", models.SlugField(unique=True)),
                (
                    "name",
                    models.CharField(blank=True, help_text="What customers see.", max_length=100),
                ),
                (
                    "price",
                    models.DecimalField(
                        decimal_places=3,
                        help_text="Final, tax included. A change applies from each next renewal.",
                        max_digits=12,
                    ),
                ),
                ("currency", models.CharField(help_text="Such as USD.", max_length=3)),
                (
                    "interval",
                    models.CharField(
                        choices=[("month", "Month"), ("year", "Year")],
                        default="month",
                        max_length=5,
                    ),
                ),
                (
                    "payments",
                    models.PositiveSmallIntegerField(
                        blank=True,
                        help_text="A subscription ends after this many. Leave empty for no end.",
                        null=True,
                        validators=[django.core.validators.MinValueValidator(1)],
                    ),
                ),
                (
                    "trial_days",
                    models.PositiveSmallIntegerField(
                        default=0, validators=[django.core.validators.MaxValueValidator(730)]
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(("price__gte", 0)), name="plan_price_not_negative"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Video",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=uuid.uuid4, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("partner", models.CharField(max_length=100)),
                ("path", models.TextField(help_text="Below the partner's folder.")),
                ("version", models.PositiveIntegerField(default=1)),
                ("bucket", models.CharField(max_length=255)),
                ("key", models.TextField()),
                ("size", models.PositiveBigIntegerField()),
                ("sha256", models.CharField(max_length=64, verbose_name="SHA-256")),
                ("duration", models.FloatField(blank=True, help_text="In seconds.", null=True)),
                ("width", models.PositiveIntegerField(blank=True, null=True)),
                ("height", models.PositiveIntegerField(blank=True, null=True)),
                ("video_codec", models.CharField(blank=True, max_length=50)),
                ("audio_codec", models.CharField(blank=True, max_length=50)),
                (
                    "created_at",
                    models.DateTimeField(
                        db_default=django.db.models.functions.datetime.Now(),
                        verbose_name="stored at",
                    ),
                ),
            ],
            options={
                "indexes": [
                    django.contrib.postgres.indexes.HashIndex(
                        fields=["path"], name="video_versions_of_path"
                    ),
                    models.Index(fields=["created_at", "id"], name="video_newest"),
                    models.Index(fields=["partner", "created_at"], name="video_newest_of_partner"),
                ],
                "constraints": [
                    models.UniqueConstraint(
                        models.F("partner"),
                        django.db.models.functions.text.MD5("path"),
                        models.F("version"),
                        name="video_version_once",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Subscription",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("version", models.PositiveIntegerField(default=1, editable=False)),
                ("key", models.UUIDField(default=uuid.uuid4, editable=False, unique=True)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("incomplete", "Incomplete"),
                            ("trialing", "Trialing"),
                            ("active", "Active"),
                            ("past_due", "Past due"),
                            ("lapsed", "Lapsed"),
                            ("disputed", "Disputed"),
                            ("cancelled", "Cancelled"),
                            ("finished", "Finished"),
                        ],
                        default="active",
                        max_length=10,
                    ),
                ),
                (
                    "price",
                    models.DecimalField(
                        blank=True,
                        decimal_places=3,
                        help_text="Leave empty for the plan's price.",
                        max_digits=12,
                        null=True,
                        verbose_name="own price",
                    ),
                ),
                (
                    "known_price",
                    models.DecimalField(decimal_places=3, editable=False, max_digits=12, null=True),
                ),
                ("anchor", models.DateTimeField(help_text="Periods are counted from here.")),
                ("paid_until", models.DateTimeField()),
                (
                    "payments_left",
                    models.PositiveSmallIntegerField(
                        blank=True, help_text="Leave empty for no end.", null=True
                    ),
                ),
                ("cancel_at_period_end", models.BooleanField(default=False)),
                ("ended_at", models.DateTimeField(blank=True, null=True)),
                ("payment_method", models.CharField(blank=True, max_length=255)),
                ("former_payment_methods", models.JSONField(default=list, editable=False)),
                ("card_chosen_at", models.DateTimeField(editable=False, null=True)),
                ("declines", models.PositiveSmallIntegerField(default=0)),
                ("failing_since", models.DateTimeField(blank=True, null=True)),
                ("needs_new_card", models.BooleanField(default=False)),
                ("retry_at", models.DateTimeField(blank=True, null=True)),
                (
                    "problem",
                    models.TextField(
                        blank=True, help_text="Why the last renewal did not go through."
                    ),
                ),
                ("cohort", models.CharField(blank=True, max_length=100)),
                (
                    "switched_on_at",
                    models.DateTimeField(
                        blank=True,
                        help_text="Empty while another system does the billing.",
                        null=True,
                    ),
                ),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, editable=False),
                ),
                (
                    "customer",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="subscriptions",
                        to="streaming.customer",
                    ),
                ),
                (
                    "next_plan",
                    models.ForeignKey(
                        blank=True,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="streaming.plan",
                    ),
                ),
                (
                    "plan",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="subscriptions",
                        to="streaming.plan",
                    ),
                ),
            ],
            options={
                "permissions": [
                    ("import_subscription", "Can import subscriptions and switch them on")
                ],
                "indexes": [
                    models.Index(
                        django.db.models.functions.comparison.Coalesce("retry_at", "paid_until"),
                        condition=models.Q(
                            ("switched_on_at__isnull", False),
                            models.Q(
                                ("status__in", ["trialing", "active", "past_due"]),
                                models.Q(
                                    ("failing_since", None),
                                    ("payment_method__gt", ""),
                                    ("status", "incomplete"),
                                ),
                                _connector="OR",
                            ),
                        ),
                        name="subscription_due",
                    ),
                    models.Index(
                        condition=models.Q(
                            ("switched_on_at__isnull", False),
                            models.Q(
                                ("status__in", ["trialing", "active", "past_due"]),
                                models.Q(
                                    ("failing_since", None),
                                    ("payment_method__gt", ""),
                                    ("status", "incomplete"),
                                ),
                                _connector="OR",
                            ),
                        ),
                        fields=["paid_until"],
                        name="subscription_behind",
                    ),
                    models.Index(fields=["status", "id"], name="subscription_by_status"),
                    models.Index(fields=["plan", "id"], name="subscription_by_plan"),
                    models.Index(fields=["cohort", "id"], name="subscription_by_cohort"),
                ],
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(
                            ("status__in", ["cancelled", "finished"]), _negated=True
                        ),
                        fields=("customer",),
                        name="one_current_subscription_per_customer",
                    ),
                    models.CheckConstraint(
                        condition=models.Q(("price__gte", 0)), name="own_price_not_negative"
                    ),
                ],
            },
        ),
    ]
