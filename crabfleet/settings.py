"""Django settings. docs/configuration.md lists the environment variables read here."""

import warnings
from pathlib import Path
from urllib.parse import urlsplit

import django_stubs_ext
from csp.constants import NONE, SELF, UNSAFE_INLINE

from admin_policy.datadir import DataDir
from admin_policy.origins import is_loopback, origin_of
from crabfleet import backing_settings, machine_settings, runtime_settings
from crabfleet import environment as env
from sessions.wire import logs

django_stubs_ext.monkeypatch()  # Lets annotations such as ModelAdmin[Repo] run.

PACKAGE_DIR = Path(__file__).resolve().parent
# The wheel carries templates/ and static/ inside the package; a checkout has them beside it.
ASSETS_DIR = PACKAGE_DIR if (PACKAGE_DIR / "templates").is_dir() else PACKAGE_DIR.parent
DATA_DIR = DataDir.locate().create()

# Crabfleet

LABEL = env.text(
    "CRABFLEET_LABEL", "Crabfleet", pattern=".{1,80}", expected="at most 80 characters"
)
PUBLIC_URL = env.public_url()
PREVIEW_URL = env.preview_url(PUBLIC_URL)
PRODUCT_URL = env.url("CRABFLEET_PRODUCT_URL", secure=True)
SSH_HOST = env.text("CRABFLEET_SSH_HOST", pattern=r"[\w.:\[\]-]+", expected="a host name")
PREFERRED_REPO = env.text(
    "CRABFLEET_PREFERRED_REPO", pattern=r"[\w.-]+/[\w.-]+", expected="owner/name"
).lower()
SHARED_TENANCY = env.choice("CRABFLEET_TENANCY_MODE", ["private", "shared"]) == "shared"
TRUSTED_PROXY = env.trusted_proxy()
DEV_LOGIN = env.flag("CRABFLEET_DEV_LOGIN_ENABLED")
if DEV_LOGIN and PUBLIC_URL and not is_loopback(PUBLIC_URL):
    raise env.BadSetting("CRABFLEET_DEV_LOGIN_ENABLED", "cannot be on for a public address")
ENCRYPTION_KEY = env.text("CRABBOX_TOKEN_ENCRYPTION_KEY") or DATA_DIR.secret("encryption-key")
REDIS_URL = backing_settings.redis_url()
MACHINE_ID = DATA_DIR.machine_id()
MACHINE_NAME = machine_settings.name()
MACHINE_ADDRESS = machine_settings.address()
RUNS_SANDBOXES = machine_settings.runs_sandboxes()
SHARED_VARIABLES = machine_settings.shared_variables() if MACHINE_ADDRESS else {}
SPARE_ENCRYPTION_KEY = env.text("CRABFLEET_SPARE_ENCRYPTION_KEY")
METRICS_TOKEN = env.key("CRABFLEET_METRICS_TOKEN") or DATA_DIR.secret("metrics-token")
REGISTRY_MIRRORS = env.urls_by_host("CRABFLEET_REGISTRY_MIRRORS")

SSH_GATEWAY_TOKEN = env.key("CRABFLEET_SSH_GATEWAY_TOKEN") or DATA_DIR.secret("ssh-gateway-token")
OPENCLAW_TOKEN = env.key("CRABBOX_OPENCLAW_TOKEN")
MULTICODEX_TOKEN = env.key("CRABBOX_MULTICODEX_TOKEN")
PROVISION_TOKEN = env.key("CRABBOX_INTERACTIVE_PROVISION_TOKEN")
EMBED_TICKET_SECRET = env.text("CRABBOX_EMBED_TICKET_SECRET") or DATA_DIR.secret("embed-secret")
PROVISION_SECONDS = env.number("CRABBOX_STANDALONE_SANDBOX_TTL_SECONDS", 14400, 300, 86400)
RUNTIMES = runtime_settings.runtimes()
ADAPTER = runtime_settings.adapter()

OPENAI_API_KEY = env.key("OPENAI_API_KEY")
OPENAI_BASE_URL = env.url("OPENAI_BASE_URL", "https://api.openai.com/v1")
OPENAI_AUTH_URL = env.url("CRABFLEET_OPENAI_AUTH_URL", "https://auth.openai.com", secure=True)
ANTHROPIC_API_KEY = env.key("ANTHROPIC_API_KEY")
ANTHROPIC_BASE_URL = env.url("ANTHROPIC_BASE_URL", "https://api.anthropic.com")
GEMINI_API_KEY = env.key("GEMINI_API_KEY")
GOOGLE_GEMINI_BASE_URL = env.url(
    "GOOGLE_GEMINI_BASE_URL", "https://generativelanguage.googleapis.com"
)

GITHUB_TOKEN = env.key("GITHUB_TOKEN")
GITHUB_ORG = env.text("GITHUB_ORG", pattern=r"@?[\w-]+", expected="an organisation's name").lstrip(
    "@"
)
GITHUB_SERVER_URL = env.url("GITHUB_SERVER_URL", "https://github.com")
GITHUB_API_URL = env.url("GITHUB_API_URL") or (
    "https://api.github.com"
    if GITHUB_SERVER_URL == "https://github.com"
    else f"{GITHUB_SERVER_URL}/api/v3"
)
GITHUB_WEBHOOK_SECRET = env.text("GITHUB_WEBHOOK_SECRET")
POLL_SECONDS = float(
    env.text(
        "CRABFLEET_POLL_SECONDS",
        "30",
        pattern=r"[1-9][0-9]{0,3}|0?\.[1-9]",
        expected="a number of seconds",
    )
)
GITHUB_CLIENT_ID = env.text("GITHUB_CLIENT_ID")
GITHUB_REDIRECT_URI = env.url("GITHUB_REDIRECT_URI") or (
    PUBLIC_URL and PUBLIC_URL + env.CALLBACK_PATH
)
env.together({name: env.text(name) for name in ("GITHUB_CLIENT_ID", "GITHUB_CLIENT_SECRET")})

# Django

DEBUG = env.flag("CRABFLEET_DEBUG")
SECRET_KEY = DATA_DIR.secret("secret-key")

PUBLIC_ORIGINS = sorted({origin_of(PUBLIC_URL), origin_of(GITHUB_REDIRECT_URI)} - {""})
CSRF_TRUSTED_ORIGINS = PUBLIC_ORIGINS
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]"] + [
    urlsplit(origin).hostname or ""
    for origin in [*PUBLIC_ORIGINS, *([TRUSTED_PROXY.origin] if TRUSTED_PROXY else [])]
]
FORCE_SCRIPT_NAME = urlsplit(PUBLIC_URL).path or None
# Crabfleet listens on loopback only, so with a public address there is a proxy to believe.
USE_X_FORWARDED_HOST = bool(PUBLIC_URL)
if PUBLIC_URL.startswith("https:"):
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SILENCED_SYSTEM_CHECKS = [
        # Extending HSTS to subdomains, or preloading it, would bind sites that are not ours.
        "security.W005",
        "security.W021",
        # The proxy redirects to HTTPS. What reaches us unencrypted came from this machine.
        "security.W008",
    ]

INSTALLED_APPS = [
    "crabfleet",
    "cards",
    "relays",
    "sessions",
    "admin_policy",
    "daphne",
    "admin_policy.apps.ConsoleConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django_htmx",
    "allauth",
    "allauth.account",
    "allauth.socialaccount",
    "allauth.socialaccount.providers.github",
]
MIDDLEWARE = [
    "crabfleet.operations.tracing.traced_requests",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "admin_policy.middleware.api_conventions",
    "csp.middleware.CSPMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "admin_policy.intake.text_only",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "admin_policy.signin.middleware.SignInMiddleware",
    "admin_policy.intake.within_limits",
    "django.contrib.messages.middleware.MessageMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "admin_policy.middleware.RefusalPages",
]
ROOT_URLCONF = "crabfleet.urls"
ASGI_APPLICATION = "crabfleet.asgi.application"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [ASSETS_DIR / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": ["crabfleet.templatetags.fleet", "django.templatetags.static"],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    }
]

DATABASES = {"default": backing_settings.database(DATA_DIR)}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
CACHES = {
    "default": backing_settings.shared_cache(DATA_DIR),
    "memory": {
        "BACKEND": "django.core.cache.backends.locmem.LocMemCache",
        "OPTIONS": {"MAX_ENTRIES": 2000},
    },
}
STORAGES = {
    "default": backing_settings.storage(DATA_DIR.root / "archives"),
    "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"},
}

STATIC_URL = f"{FORCE_SCRIPT_NAME or ''}/static/"
STATICFILES_DIRS = [ASSETS_DIR / "static"]
WHITENOISE_USE_FINDERS = True  # So there is no collectstatic step.
WHITENOISE_MAX_AGE = 0
# Our static files are small enough for Django to read whole.
warnings.filterwarnings("ignore", "StreamingHttpResponse must consume synchronous iterators")

AUTH_USER_MODEL = "admin_policy.User"
LOGIN_URL = "login"
SESSION_COOKIE_NAME = "crabbox_session"
SESSION_COOKIE_AGE = 14 * 24 * 3600
# Cookies are shared between ports, and other Django sites on localhost use the default name.
CSRF_COOKIE_NAME = "crabbox_csrf"
SESSION_COOKIE_PATH = CSRF_COOKIE_PATH = FORCE_SCRIPT_NAME or "/"
DATA_UPLOAD_MAX_MEMORY_SIZE = 8 * 1024 * 1024  # A 1 MiB prompt, however it is escaped.
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": [SELF],
        "style-src": [SELF, UNSAFE_INLINE],  # xterm.js writes its own style elements.
        "img-src": [SELF, "data:"],  # noVNC draws cursors and JPEG from data addresses.
        "base-uri": [NONE],
        "form-action": [SELF, origin_of(GITHUB_SERVER_URL)],
        "frame-ancestors": [NONE],
    }
}

TIME_ZONE = "UTC"
USE_I18N = False
NUMBER_GROUPING = 3
env.choice(logs.FORMAT_VARIABLE, logs.FORMATS)
env.choice(logs.LEVEL_VARIABLE, logs.LEVELS)
LOGGING_CONFIG = "crabfleet.operations.log_settings.configure"
LOGGING = {"django": "WARNING", "django.request": "ERROR"}

# django-allauth does the OAuth exchange. Who a person is, and whether they may enter, is ours.

SOCIALACCOUNT_ADAPTER = "admin_policy.signin.oauth.Adapter"
SOCIALACCOUNT_ONLY = True
SOCIALACCOUNT_PROVIDERS = {
    "github": {
        "APP": {"client_id": GITHUB_CLIENT_ID, "secret": env.text("GITHUB_CLIENT_SECRET")},
        "SCOPE": ["read:user", "user:email", "read:org", "repo"],
        "OAUTH_PKCE_ENABLED": True,
    }
}
ACCOUNT_EMAIL_VERIFICATION = "none"
ACCOUNT_USER_MODEL_USERNAME_FIELD = "login"

# Celery

CELERY_BROKER_URL, CELERY_BROKER_TRANSPORT, CELERY_BROKER_TRANSPORT_OPTIONS = (
    backing_settings.broker(DATA_DIR)
)
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_TASK_PUBLISH_RETRY_POLICY = {"max_retries": 1}
warnings.filterwarnings(
    "ignore", "You're running the worker with superuser"
)  # Sandboxes never are.
CELERY_TASK_DEFAULT_QUEUE = "celery"
CELERY_TASK_IGNORE_RESULT = True
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_WORKER_HIJACK_ROOT_LOGGER = False
CELERY_WORKER_PREFETCH_MULTIPLIER = 0  # At a limit, a polling transport sleeps for seconds.
CELERY_BEAT_SCHEDULER = "celery.beat:Scheduler"
CELERY_BEAT_SCHEDULE = {
    task: {"task": f"crabfleet.tasks.{task}", "schedule": seconds, "options": {"expires": 60}}
    for task, seconds in {"reconcile": 60, "tick": min(POLL_SECONDS, 5)}.items()
}
