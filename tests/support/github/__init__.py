"""A stand-in for GitHub on one loopback URL: git, sign-in and the REST API over real repos."""

from tests.support.github.accounts import TOKEN, Account
from tests.support.github.server import GitHub

__all__ = ["TOKEN", "Account", "GitHub"]
