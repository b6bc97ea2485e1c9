from django.apps import AppConfig


class OutboxConfig(AppConfig):
    name = "outbox"
    verbose_name = "Events"
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        from outbox import kinds
        from outbox.kafka import Kafka
        from outbox.webhooks import Webhook

        kinds.register(Kafka())
        kinds.register(Webhook())
