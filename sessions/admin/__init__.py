from sessions.admin import configuration, machines, sessions

__all__ = ["configuration", "machines", "sessions"]
