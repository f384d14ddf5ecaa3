"""The owner's console. Importing these modules registers their pages."""

from admin_policy.admin import operations, people, repos

__all__ = ["operations", "people", "repos"]
