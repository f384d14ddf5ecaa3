"""Where things are inside a sandbox."""

WORKSPACE = "/workspace"
HOME = "/home/crab"
CACHE = "/cache"
MIRROR = "/opt/crabfleet/upstream.git"
GUEST = "/opt/crabfleet/guest"
AGENTS = "/opt/agents"
OUR_PACKAGES = "/opt/crabfleet/packages"
LIBRARIES = "/opt/crabfleet/libraries"
PROMPT_FILE = "/etc/crabfleet/prompt.md"
IMAGES = "/etc/crabfleet/images"
CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
GATEWAY_PORT = 7311
GATEWAY = f"http://127.0.0.1:{GATEWAY_PORT}"
PLACEHOLDER = "placeholder"

PYTHON = f"{GUEST}/python"
CLIENT_PYTHON = f"{GUEST}/client-python"
REPORT = f"{GUEST}/report"
# In isolated mode, so that no file in the workspace can stand in for a module.
RUN_MODULE = (
    "import os, runpy, sys; sys.path.append('/opt/crabfleet'); "
    "os.environ.pop('LD_LIBRARY_PATH', None); "  # It was only for starting this interpreter.
    "runpy.run_module('guest.' + sys.argv.pop(1), run_name='__main__')"
)


def guest_program(module: str, *arguments: str) -> list[str]:
    """The command that runs a module of sessions/guest/ in a sandbox that is already open."""
    return [PYTHON, "-IS", "-c", RUN_MODULE, module, *arguments]
