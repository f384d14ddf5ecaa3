from dataclasses import dataclass, field

TOKEN = "ghp_canary4b1d8e6f2a"


@dataclass
class Account:
    id: int
    login: str
    name: str = ""
    emails: dict = field(default_factory=dict)  # Each address, and whether it is verified.
    orgs: dict = field(default_factory=dict)  # Each organisation, and the membership's state.
    teams: list = field(default_factory=list)
