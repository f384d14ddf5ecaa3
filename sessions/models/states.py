"""Where a session runs, and how far it has come."""

from django.db import models


class Runtime(models.TextChoices):
    CONTAINER = "container"
    CRABBOX = "crabbox"


class Backend(models.TextChoices):
    """What really runs a session."""

    SANDBOX = "sandbox"
    ADAPTER = "adapter"
    ACTIONS = "actions", "GitHub Actions"


class Status(models.TextChoices):
    """Existing clients reject any other value."""

    PROVISIONING = "provisioning", "Starting"
    PENDING_ADAPTER = "pending_adapter", "Needs set-up"
    READY = "ready"
    ATTACHED = "attached"
    DETACHED = "detached"
    STOPPING = "stopping"
    STOPPED = "stopped"
    EXPIRED = "expired"
    FAILED = "failed"


STARTING = (Status.PROVISIONING, Status.PENDING_ADAPTER)
LIVE = (Status.READY, Status.ATTACHED, Status.DETACHED)
ACTIVE = (*STARTING, *LIVE)
UNFINISHED = (*ACTIVE, Status.STOPPING)
