from django.db import migrations

# The planner ignores a partial index's statistics. Without these it guesses that a third of all
# subscriptions are due, and reads the whole table to find them.
CREATE = """
CREATE STATISTICS subscription_due_at ON (coalesce(retry_at, paid_until))
FROM streaming_subscription
"""


class Migration(migrations.Migration):
    dependencies = [("streaming", "0002_row_versions")]
    operations = [migrations.RunSQL(CREATE, "DROP STATISTICS subscription_due_at")]
