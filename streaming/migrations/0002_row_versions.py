from django.db import migrations

CREATE = """
CREATE FUNCTION streaming_count_version() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.version := OLD.version + 1;
    RETURN NEW;
END $$;

CREATE TRIGGER count_version BEFORE UPDATE ON streaming_customer
FOR EACH ROW EXECUTE FUNCTION streaming_count_version();
CREATE TRIGGER count_version BEFORE UPDATE ON streaming_plan
FOR EACH ROW EXECUTE FUNCTION streaming_count_version();
CREATE TRIGGER count_version BEFORE UPDATE ON streaming_subscription
FOR EACH ROW EXECUTE FUNCTION streaming_count_version();
"""


class Migration(migrations.Migration):
    dependencies = [("streaming", "0001_initial")]
    operations = [migrations.RunSQL([CREATE], "DROP FUNCTION streaming_count_version CASCADE")]
