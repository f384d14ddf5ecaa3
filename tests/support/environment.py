import os

PRODUCT_PREFIXES = (
    "CRABFLEET_",
    "CRABBOX_",
    "OPENAI_",
    "ANTHROPIC_",
    "GITHUB_",
    "GEMINI_",
    "GOOGLE_",
    "AWS_",
    "DATABASE_URL",
    "REDIS_URL",
)
PASSED_ON = ("PATH", "LANG", "SSL_CERT_FILE", "SSL_CERT_DIR")


def is_product_setting(name):
    return name.startswith(PRODUCT_PREFIXES)


def clean_environment(**extra):
    """For every server that a test starts: none of this machine's keys or settings reach it."""
    return {name: os.environ[name] for name in PASSED_ON if name in os.environ} | extra
