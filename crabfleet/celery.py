import os

from celery import Celery

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "crabfleet.settings")

app = Celery("crabfleet")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()
app.set_default()
