from typing import Any

from django.db import migrations
from django.db.models import Count, F, Q, Sum
from django.db.models.functions import TruncDate


def sum_past_usage(apps: Any, schema_editor: Any) -> None:
    usage, daily = (apps.get_model("fleet_sessions", name) for name in ("Usage", "DailyUsage"))
    days = usage.objects.values_list("session", F("session__workspace__repo"), TruncDate("time"))
    rows = days.annotate(
        Sum("input_tokens"),
        Sum("cached_tokens"),
        Sum("output_tokens"),
        known=Sum("cost", default=0),
        unpriced=Count("id", filter=Q(cost=None)),
    )
    daily.objects.bulk_create(
        (
            daily(
                session_id=session,
                repo_id=repo,
                day=day,
                input_tokens=read,
                cached_tokens=cached,
                output_tokens=written,
                known_cost=known,
                unpriced_replies=unpriced,
            )
            for session, repo, day, read, cached, written, known, unpriced in rows
        ),
        batch_size=500,
    )


class Migration(migrations.Migration):
    dependencies = [("fleet_sessions", "0010_large_histories")]

    operations = [migrations.RunPython(sum_past_usage, migrations.RunPython.noop)]
