from django.contrib.postgres.operations import AddIndexConcurrently, RemoveIndexConcurrently
from django.db import migrations, models

ACTIVE = ["queued", "inspecting", "copying", "verifying", "stored", "retiring"]


class Migration(migrations.Migration):
    atomic = False
    dependencies = [("ingest", "0004_search_indexes")]

    operations = [
        AddIndexConcurrently(
            "transfer",
            models.Index(
                fields=["partner", "due_at"],
                condition=models.Q(due_at__isnull=False) | models.Q(step__in=ACTIVE),
                name="transfer_in_line",
            ),
        ),
        RemoveIndexConcurrently("transfer", "transfer_due"),
    ]
