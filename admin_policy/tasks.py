from celery import shared_task

from admin_policy import memberships


@shared_task
def check_memberships() -> None:
    # One after another, so that a slow GitHub holds a single worker thread.
    for user_id in memberships.claim_due_checks():
        memberships.check_with_github(user_id)
