"""Django settings. Operators set environment variables; docs/operations.md lists them."""

import os
from pathlib import Path
from urllib.parse import urlsplit

from accounts.identity import single_sign_on
from secondkey import environment, keyfile
from secondkey.telemetry import logs

# A wheel carries templates/ and static/ inside this package; a checkout has them beside it.
_package = Path(__file__).resolve().parent
_assets = _package if (_package / "templates").is_dir() else _package.parent

DATA_FOLDER = environment.data_folder()
PUBLIC_URL = environment.public_url()
REDIS_URL = os.environ.get("SECONDKEY_REDIS_URL", "")
REDIS_TIMEOUTS = {"socket_connect_timeout": 2, "socket_timeout": 2}  # a Redis that hangs counts as down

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
MAX_QUEUED_CALLS = environment.whole_number("SECONDKEY_MAX_QUEUED_CALLS", 5000)
MAX_OPEN_REQUESTS = environment.whole_number("SECONDKEY_MAX_OPEN_REQUESTS", 10_000)
WORKER_THREADS = environment.whole_number("SECONDKEY_WORKER_THREADS", 32)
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
    "allauth",
    "allauth.account",
    "allauth.mfa",
    "allauth.socialaccount",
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
    "allauth.account.middleware.AccountMiddleware",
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

# With an https address, a proxy ends TLS. A client that forges its header exposes only itself.
_https = PUBLIC_URL.startswith("https://")
TRUSTED_PROXIES = os.environ.get("SECONDKEY_TRUSTED_PROXIES") or "127.0.0.1,::1"  # for X-Forwarded-For
SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https") if _https else None
SECURE_SSL_HOST = urlsplit(PUBLIC_URL).netloc
SECURE_SSL_REDIRECT = SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = _https
SECURE_HSTS_SECONDS = 365 * 86400 if _https else 0
CSRF_TRUSTED_ORIGINS = [PUBLIC_URL]
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = _https
# The prefix keeps a sibling subdomain from planting a cookie of its own.
SESSION_COOKIE_NAME = "__Host-sessionid" if _https else "sessionid"
CSRF_COOKIE_NAME = "__Host-csrftoken" if _https else "csrftoken"
SESSION_COOKIE_AGE = 60 * max(1, environment.whole_number("SECONDKEY_SESSION_MINUTES", 12 * 60))

AUTH_USER_MODEL = "accounts.User"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("MinimumLength", "CommonPassword", "NumericPassword")
]
LOGIN_REDIRECT_URL = "/"
ACCOUNT_LOGOUT_REDIRECT_URL = "/accounts/login/"
ACCOUNT_ADAPTER = "accounts.signin.adapters.AccountAdapter"
ACCOUNT_FORMS = {"login": "accounts.signin.forms.SignInForm"}
ACCOUNT_EMAIL_VERIFICATION = "none"
ACCOUNT_SESSION_REMEMBER = True
ACCOUNT_SIGNUP_ENABLED = False
MFA_ADAPTER = "accounts.signin.adapters.SecondFactorAdapter"
MFA_SUPPORTED_TYPES = ["totp", "webauthn", "recovery_codes"]
MFA_PASSKEY_LOGIN_ENABLED = True
MFA_TOTP_TOLERANCE = 1
SINGLE_SIGN_ON = single_sign_on()
SOCIALACCOUNT_ADAPTER = "accounts.signin.sso.ProviderAdapter"

# Sign-in rate limits are counted here, so every process sees them. An entry must never be pushed out.
CACHES = {
    "default": {
        "BACKEND": "django.core.cache.backends.db.DatabaseCache",
        "LOCATION": "accounts_cache",
        "OPTIONS": {"MAX_ENTRIES": 10**9},
    }
}

CHANNEL_LAYERS = {
    "default": (
        {"BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer", "CONFIG": {"hosts": [REDIS_URL]}}
        if REDIS_URL
        else {"BACKEND": "channels.layers.InMemoryChannelLayer", "CONFIG": {"capacity": 10_000}}
    )
}

LOGGING = logs.configuration()
