from django.db import migrations

CREATE = """
CREATE TRIGGER count_version BEFORE UPDATE ON payments_paymentattempt
FOR EACH ROW EXECUTE FUNCTION streaming_count_version()
"""


class Migration(migrations.Migration):
    dependencies = [("payments", "0001_initial"), ("streaming", "0002_row_versions")]
    operations = [
        migrations.RunSQL(CREATE, "DROP TRIGGER count_version ON payments_paymentattempt")
    ]
