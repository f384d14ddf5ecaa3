"""Django's back end, with transactions that take turns as they do on SQLite.

So a rule such as the cap is proved once for both databases, no two transactions deadlock, and
the change feed's ids commit in order. A statement outside a transaction never waits its turn.
"""

from django.db.backends.postgresql import base

TURN = 0x63726162
TAKE_TURN = """
    SELECT set_config('idle_in_transaction_session_timeout', %s, true),
           set_config('lock_timeout', '30s', true),
           pg_advisory_xact_lock(%s)
"""


class DatabaseWrapper(base.DatabaseWrapper):
    longest_pause = "10s"
    """A machine that is cut off during its turn holds up the others for this long."""

    def set_autocommit(
        self, autocommit: bool, force_begin_transaction_with_broken_autocommit: bool = False
    ) -> None:
        super().set_autocommit(autocommit, force_begin_transaction_with_broken_autocommit)
        if force_begin_transaction_with_broken_autocommit:  # Only `atomic` asks for that.
            try:
                with self.wrap_database_errors:
                    self.connection.execute(TAKE_TURN, [self.longest_pause, TURN])
            except BaseException:
                self.close()
                raise
