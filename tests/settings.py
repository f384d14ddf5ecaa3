"""The product's own settings, on a scratch data directory and with nothing from this machine."""

import atexit
import os
import shutil
import tempfile

from tests.support.environment import is_product_setting
from tests.support.stack import chosen_stack, new_deployment

for name in list(filter(is_product_setting, os.environ)):
    del os.environ[name]
os.environ["CRABFLEET_DATA_DIR"] = tempfile.mkdtemp(prefix="crabfleet-tests-")
os.environ["CRABBOX_TOKEN_ENCRYPTION_KEY"] = "the key of the tests"
atexit.register(shutil.rmtree, os.environ["CRABFLEET_DATA_DIR"], ignore_errors=True)
if stack := chosen_stack():
    from crabfleet.postgresql.base import DatabaseWrapper

    os.environ |= new_deployment(stack)
    DatabaseWrapper.longest_pause = "0"  # A whole test is one transaction.

from crabfleet.settings import *  # noqa: E402, F403
