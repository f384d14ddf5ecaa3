"""Changing the deployment's policy and keys."""

from django.db import transaction
from django.dispatch import Signal

from admin_policy import feed
from admin_policy.audit import record_audit
from admin_policy.encryption import seal
from admin_policy.errors import BadInput
from admin_policy.inputs import clean_choice, clean_line
from admin_policy.models import Credential, Policy, Role, User
from admin_policy.models.policy import DEFAULT_CAP, MAX_CAP, MIN_CAP

MAX_SECRET = 4000
MODEL_KEYS = [kind for kind in Credential.Kind if kind != Credential.Kind.GITHUB]

policy_changed = Signal()


@transaction.atomic
def save_policy(policy: Policy, *, actor: User) -> None:
    actor.require_role(Role.OWNER)
    policy.save()
    detail = f"cap={policy.cap} retention={policy.retention} merge={policy.merge}"
    budgets = f"{policy.card_budget}/{policy.daily_budget}"
    limits = f"budgets={budgets} networks={policy.notification_networks}"
    record_audit("policy.changed", actor=actor, detail=f"{detail} model={policy.model} {limits}")
    feed.announce(feed.CONFIG)
    policy_changed.send(Policy)


@transaction.atomic
def replace_policy(
    *, actor: User, cap: int | str | None, retention: int | str | None, merge: str | None
) -> None:
    actor.require_role(Role.OWNER)
    policy = Policy.current(lock=True)
    cap = clean_line(str(DEFAULT_CAP if cap is None else cap), "cap", 20)
    if not (cap.isdecimal() and MIN_CAP <= int(cap) <= MAX_CAP):
        raise BadInput(f"cap must be a whole number from {MIN_CAP} to {MAX_CAP}")
    policy.cap = int(cap)
    days = "" if retention is None else str(retention)
    policy.retention = clean_choice(
        days, "retention", Policy.Retention.values, Policy.Retention.DAYS_30
    )
    policy.merge = clean_choice(merge, "merge", Policy.Merge.values, Policy.Merge.GUARDED)
    save_policy(policy, actor=actor)


def clean_model_key_kind(kind: str | None) -> str:
    return clean_choice(kind, "kind", MODEL_KEYS, Credential.Kind.OPENAI)


def clean_secret(secret: str) -> str:
    secret = clean_line(secret, "the key", MAX_SECRET, required=True).strip("\"'")
    if " " in secret or not secret.isascii():
        raise BadInput("a key has no spaces or special characters; copy it again")
    return secret


@transaction.atomic
def set_credential(kind: str, secret: str, *, actor: User, personal: bool = False) -> Credential:
    if not personal:
        actor.require_role(Role.OWNER)
    credential, _ = Credential.objects.update_or_create(
        kind=kind,
        owner=actor if personal else None,
        defaults={"sealed_secret": seal(clean_secret(secret))},
    )
    _note_credential("credential.set", credential, actor)
    return credential


@transaction.atomic
def remove_credential(credential: Credential, *, actor: User) -> None:
    if credential.owner != actor:
        actor.require_role(Role.OWNER)
    _note_credential("credential.removed", credential, actor)
    credential.delete()


def _note_credential(action: str, credential: Credential, actor: User) -> None:
    whose = "personal" if credential.owner_id else "shared"
    record_audit(action, actor=actor, target=credential, detail=whose)
    feed.announce(feed.CONFIG, to=credential.owner_id)
