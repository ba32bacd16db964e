"""Django settings. Operators set environment variables; docs/operations.md lists them."""

import os
from pathlib import Path
from urllib.parse import urlsplit

from secondkey import environment, keyfile

# A wheel carries templates/ and static/ inside this package; a checkout has them beside it.
_package = Path(__file__).resolve().parent
_assets = _package if (_package / "templates").is_dir() else _package.parent

DATA_FOLDER = environment.data_folder()
PUBLIC_URL = environment.public_url()
REDIS_URL = os.environ.get("SECONDKEY_REDIS_URL", "")

_keys = keyfile.load_or_create(DATA_FOLDER / "keys.json")
SECRET_KEY = _keys.session
HASHING_KEY = bytes.fromhex(_keys.hashing)
ENCRYPTION_KEYS = [bytes.fromhex(key) for key in _keys.encryption]
SIGNING_KEYS = [bytes.fromhex(key) for key in _keys.signing]

MAX_REQUEST_BYTES = environment.whole_number("SECONDKEY_MAX_REQUEST_BYTES", 4 * 1024 * 1024)
MAX_ARGUMENT_BYTES = environment.whole_number("SECONDKEY_MAX_ARGUMENT_BYTES", 1024 * 1024)
MAX_PREVIEW_BYTES = environment.whole_number("SECONDKEY_MAX_PREVIEW_BYTES", 256 * 1024)
MAX_NESTING = environment.whole_number("SECONDKEY_MAX_NESTING", 64)
MAX_CALLS_IN_TURN = environment.whole_number("SECONDKEY_MAX_CALLS_IN_TURN", 128)
MAX_PARALLEL_IN_TURN = environment.whole_number("SECONDKEY_MAX_PARALLEL_IN_TURN", 8)
MAX_TOOLS = environment.whole_number("SECONDKEY_MAX_TOOLS", 5000)
MAX_OPEN_APPROVALS = environment.whole_number("SECONDKEY_MAX_OPEN_APPROVALS", 200)
WORKER_THREADS = environment.whole_number("SECONDKEY_WORKER_THREADS", 16)
LEASE_SECONDS = environment.whole_number("SECONDKEY_LEASE_SECONDS", 15)

DEBUG = False
ALLOWED_HOSTS = [urlsplit(PUBLIC_URL).hostname or "", "127.0.0.1", "localhost", "[::1]"]
ROOT_URLCONF = "secondkey.urls"
DATABASES = {"default": environment.database(DATA_FOLDER)}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
DATA_UPLOAD_MAX_MEMORY_SIZE = MAX_REQUEST_BYTES
TIME_ZONE = "UTC"
USE_I18N = False

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django_htmx",
    "ninja",
    "audit",
    "accounts",
    "dispatch",
    "approvals",
    "secondkey",
]

# Pages only. The API is served without middleware; see secondkey/asgi.py.
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "secondkey.pages.middleware.PageMiddleware",
]

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_assets / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "secondkey.pages.context.chrome",
            ]
        },
    }
]

STATIC_URL = "/static/"
STATICFILES_DIRS = [_assets / "static"]
WHITENOISE_USE_FINDERS = True  # no collectstatic step

AUTH_USER_MODEL = "accounts.User"
CSRF_TRUSTED_ORIGINS = [PUBLIC_URL]
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = PUBLIC_URL.startswith("https://")

CHANNEL_LAYERS = {
    "default": (
        {"BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer", "CONFIG": {"hosts": [REDIS_URL]}}
        if REDIS_URL
        else {"BACKEND": "channels.layers.InMemoryChannelLayer", "CONFIG": {"capacity": 10_000}}
    )
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)s %(name)s %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": os.environ.get("SECONDKEY_LOG_LEVEL", "WARNING").upper()},
    "loggers": {"django.request": {"level": "ERROR"}},
}
