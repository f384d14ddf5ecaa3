"""The `crabbox` runtime on a deployment that has no adapter."""


def obstacle() -> str:
    return (
        "No backend provides the crabbox runtime here. Use the container runtime, or have an "
        "owner set CRABBOX_RUNTIME_ADAPTER_URL."
    )
