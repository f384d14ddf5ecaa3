from sessions.admin import machines, sessions

__all__ = ["machines", "sessions"]
