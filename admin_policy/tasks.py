from celery import shared_task

from admin_policy import people


@shared_task
def check_memberships() -> None:
    # One after another, so that a slow GitHub holds a single worker thread.
    for user_id in people.claim_due_checks():
        people.check_with_github(user_id)
