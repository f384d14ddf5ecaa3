"""Reading the settings of runtimes from the environment."""

from pydantic import TypeAdapter, ValidationError

from crabfleet import environment as env
from sessions.runtimes.config import ID, Adapter, Profile, Runtimes

KNOWN = ("container", "crabbox")
PROFILES = "CRABFLEET_RUNTIME_PROFILES_JSON"
ADAPTER = "CRABBOX_RUNTIME_ADAPTER_"
MAX_PROFILES, MAX_PROFILES_TEXT, LONGEST_SECONDS = 32, 32768, 604800


def runtimes() -> Runtimes:
    name = "CRABFLEET_INTERACTIVE_RUNTIMES"
    listed = env.text(name, ",".join(KNOWN)).lower().replace(",", " ").split()
    if not listed or set(listed) - set(KNOWN):
        raise env.BadSetting(name, "must list container, crabbox or both")
    enabled = [each for each in KNOWN if each in listed]
    profiles = _profiles()
    name = "CRABFLEET_DEFAULT_PROFILE"
    default_profile = env.text(name, "default", pattern=ID, expected="a profile's id")
    if profiles and default_profile not in profiles:
        raise env.BadSetting(name, f"must be one of {', '.join(profiles)}")
    default = env.choice("CRABFLEET_DEFAULT_RUNTIME", enabled, enabled[0])
    return Runtimes(enabled, default, profiles, default_profile)


def adapter() -> Adapter:
    return Adapter(
        url=env.text(f"{ADAPTER}URL"),
        url_template=env.text(f"{ADAPTER}URL_TEMPLATE"),
        token=env.key(f"{ADAPTER}TOKEN"),
        namespace=env.text(f"{ADAPTER}NAMESPACE"),
        ttl_seconds=env.number(f"{ADAPTER}TTL_SECONDS", Adapter.ttl_seconds, 0, LONGEST_SECONDS),
        idle_seconds=env.number(f"{ADAPTER}IDLE_SECONDS", Adapter.idle_seconds, 0, LONGEST_SECONDS),
    )


def _profiles() -> dict[str, Profile]:
    limit = f"at most {MAX_PROFILES_TEXT} characters"
    if not (text := env.text(PROFILES, pattern=f"(?s).{{1,{MAX_PROFILES_TEXT}}}", expected=limit)):
        return {}
    try:
        profiles = TypeAdapter(list[Profile]).validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "the top"
        raise env.BadSetting(PROFILES, f"is wrong at {where}: {first['msg']}") from None
    distinct = {len({each.id for each in profiles}), len({each.label.lower() for each in profiles})}
    if distinct != {len(profiles)} or not 0 < len(profiles) <= MAX_PROFILES:
        raise env.BadSetting(PROFILES, f"must hold 1 to {MAX_PROFILES} distinct ids and labels")
    if any(
        each.codex_ssh and "{" in "".join(each.codex_ssh.setup_command[:1]) for each in profiles
    ):
        raise env.BadSetting(PROFILES, "must name a program as the first item of a setupCommand")
    return {each.id: each for each in profiles}
