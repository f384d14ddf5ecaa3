"""Django settings. docs/configuration.md lists the environment variables read here."""

import warnings
from pathlib import Path
from urllib.parse import urlsplit

import django_stubs_ext
import environ
from csp.constants import NONE, SELF, UNSAFE_INLINE

from admin_policy.datadir import DataDir

django_stubs_ext.monkeypatch()  # Lets annotations such as ModelAdmin[Repo] run.
env = environ.Env()

PACKAGE_DIR = Path(__file__).resolve().parent
# The wheel carries templates/ and static/ inside the package; a checkout has them beside it.
ASSETS_DIR = PACKAGE_DIR if (PACKAGE_DIR / "templates").is_dir() else PACKAGE_DIR.parent
DATA_DIR = DataDir.locate().create()


def setting(name: str, default: str = "") -> str:
    """A variable that is blank counts as unset, and stray spaces are no part of it."""
    return str(env.ENVIRON.get(name, "")).strip() or default


# Crabfleet

LABEL = setting("CRABFLEET_LABEL", "Crabfleet")
CANONICAL_URL = setting("CRABFLEET_CANONICAL_URL").rstrip("/")
PRODUCT_URL = setting("CRABFLEET_PRODUCT_URL")
SSH_HOST = setting("CRABFLEET_SSH_HOST")
PREFERRED_REPO = setting("CRABFLEET_PREFERRED_REPO").lower()
ENCRYPTION_KEY = setting("CRABBOX_TOKEN_ENCRYPTION_KEY") or DATA_DIR.secret("encryption-key")
OPENAI_API_KEY = setting("OPENAI_API_KEY")
OPENAI_BASE_URL = setting("OPENAI_BASE_URL", "https://api.openai.com/v1")
GITHUB_TOKEN = setting("GITHUB_TOKEN")
GITHUB_ORG = setting("GITHUB_ORG")
GITHUB_SERVER_URL = setting("GITHUB_SERVER_URL", "https://github.com").rstrip("/")
REGISTRY_MIRRORS = {
    host.strip().lower(): url.strip()
    for host, url in env.dict("CRABFLEET_REGISTRY_MIRRORS", default={}).items()
}

# Django

DEBUG = env.bool("CRABFLEET_DEBUG", default=False)
SECRET_KEY = DATA_DIR.secret("secret-key")
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]"]
if CANONICAL_URL:
    ALLOWED_HOSTS.append(urlsplit(CANONICAL_URL).hostname or "")
    CSRF_TRUSTED_ORIGINS = [CANONICAL_URL]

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
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "admin_policy.middleware.api_conventions",
    "csp.middleware.CSPMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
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

DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": DATA_DIR.root / "crabfleet.sqlite3",
        "OPTIONS": {
            # A transaction that takes the write lock at once can wait for it; one that takes it
            # halfway fails instead.
            "transaction_mode": "IMMEDIATE",
            "timeout": 30,
            "init_command": "PRAGMA journal_mode=WAL",
        },
    }
}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
STORAGES = {
    "default": {
        "BACKEND": "django.core.files.storage.FileSystemStorage",
        "OPTIONS": {"location": DATA_DIR.root / "archives", "allow_overwrite": True},
    },
    "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"},
}

STATIC_URL = "static/"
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
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = CANONICAL_URL.startswith("https:")
DATA_UPLOAD_MAX_MEMORY_SIZE = 8 * 1024 * 1024  # A 1 MiB prompt, however it is escaped.
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": [SELF],
        "style-src": [SELF, UNSAFE_INLINE],  # xterm.js writes its own style elements.
        "base-uri": [NONE],
        "form-action": [SELF],
        "frame-ancestors": [NONE],
    }
}

TIME_ZONE = "UTC"
USE_I18N = False
NUMBER_GROUPING = 3
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)s %(name)s %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {"django": {"level": "WARNING"}, "django.request": {"level": "ERROR"}},
}

# Celery

CELERY_BROKER_URL = "filesystem://localhost"
CELERY_BROKER_TRANSPORT = "crabfleet.broker:Transport"
CELERY_BROKER_TRANSPORT_OPTIONS = {
    "data_folder_in": str(DATA_DIR.folder("broker")),
    "data_folder_out": str(DATA_DIR.folder("broker")),
    "polling_interval": 0.05,
}
warnings.filterwarnings(
    "ignore", "You're running the worker with superuser"
)  # Sandboxes never are.
CELERY_TASK_IGNORE_RESULT = True
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_WORKER_HIJACK_ROOT_LOGGER = False
CELERY_WORKER_PREFETCH_MULTIPLIER = 0  # At a limit, a polling transport sleeps for seconds.
CELERY_BEAT_SCHEDULER = "celery.beat:Scheduler"
CELERY_BEAT_SCHEDULE = {
    "reconcile": {"task": "crabfleet.tasks.reconcile", "schedule": 60, "options": {"expires": 60}}
}
