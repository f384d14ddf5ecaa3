from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("fleet_sessions", "0011_sum_past_usage")]

    operations = [
        migrations.AddField(
            model_name="machine",
            name="work_to_copy",
            field=models.PositiveBigIntegerField(
                default=0,
                help_text="Saved work up to this id is from when it was alone, and has no copy.",
            ),
        ),
    ]
