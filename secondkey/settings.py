"""Django settings. Operators set environment variables; docs/reference/settings.md lists them."""

from pathlib import Path
from urllib.parse import urlsplit

from django.conf import settings
from django.utils.functional import lazy

from accounts.identity import single_sign_on
from accounts.mail import mail_settings
from secondkey import environment, keyfile
from secondkey.operations.telemetry import logs

# A wheel carries templates/ and static/ inside this package; a checkout has them beside it.
_package = Path(__file__).resolve().parent
_assets = _package if (_package / "templates").is_dir() else _package.parent

_given = environment.Environment.read()

DATA_FOLDER = _given.data.expanduser().resolve()
PUBLIC_URL = _given.url
METRICS_TOKEN = _given.metrics_token
REDIS_URL = _given.redis_url
REDIS_TIMEOUTS = {"socket_connect_timeout": 2, "socket_timeout": 2}  # a Redis that hangs counts as down
# Before every key and channel in Redis. Lazy, because a new instance gets its keys after this is read.
REDIS_PREFIX = lazy(lambda: f"secondkey:{keyfile.fingerprint(settings.HASHING_KEY.hex())}:", str)()
environment.drop_celery_variables()

# Reading the settings creates nothing. Without keys.json, these last until an instance is made.
_key_file = DATA_FOLDER / keyfile.NAME
_keys = keyfile.load(_key_file) if _key_file.exists() else keyfile.new_keys()
SECRET_KEY = _keys.session
HASHING_KEY: bytes = bytes.fromhex(_keys.hashing)
ENCRYPTION_KEYS = [bytes.fromhex(key) for key in _keys.encryption]
SIGNING_KEYS = [bytes.fromhex(key) for key in _keys.signing]

MAX_REQUEST_BYTES = _given.max_request_bytes
MAX_ARGUMENT_BYTES = _given.max_argument_bytes
MAX_PREVIEW_BYTES = _given.max_preview_bytes
MAX_NESTING = _given.max_nesting
MAX_CALLS_IN_TURN = _given.max_calls_in_turn
MAX_PARALLEL_IN_TURN = _given.max_parallel_in_turn
MAX_TOOLS = _given.max_tools
MAX_OPEN_APPROVALS = _given.max_open_approvals
MAX_QUEUED_CALLS = _given.max_queued_calls
MAX_OPEN_REQUESTS = _given.max_open_requests
WORKER_THREADS = _given.worker_threads
LEASE_SECONDS = _given.lease_seconds

DEBUG = False
ALLOWED_HOSTS = [urlsplit(PUBLIC_URL).hostname or "", "127.0.0.1", "localhost", "[::1]"]
ROOT_URLCONF = "secondkey.urls"
DATABASES = {"default": environment.database(_given, DATA_FOLDER)}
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
    "secondkey_common",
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
    "secondkey.dashboard.middleware.PageMiddleware",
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
                "secondkey.dashboard.context.chrome",
            ]
        },
    }
]

STATIC_URL = "/static/"
STATICFILES_DIRS = [_assets / "static"]
WHITENOISE_USE_FINDERS = True  # no collectstatic step

# With an https address, a proxy ends TLS. A client that forges its header exposes only itself.
_https = PUBLIC_URL.startswith("https://")
TRUSTED_PROXIES = _given.trusted_proxies  # for X-Forwarded-For
SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https") if _https else None
SECURE_SSL_HOST = urlsplit(PUBLIC_URL).netloc
SECURE_SSL_REDIRECT = SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = _https
SECURE_HSTS_SECONDS = 365 * 86400 if _https else 0
CSRF_TRUSTED_ORIGINS = [PUBLIC_URL]
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = _https
# The prefix keeps a sibling subdomain from planting a cookie of its own.
SESSION_COOKIE_NAME = "__Host-sessionid" if _https else "sessionid"
CSRF_COOKIE_NAME = "__Host-csrftoken" if _https else "csrftoken"
SESSION_ENGINE = "accounts.signin.store"
SESSION_COOKIE_AGE = 60 * max(1, _given.session_minutes)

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
MAIL = mail_settings()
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

# In memory, a listener is dropped in silence when it is a day old, or a message for it a minute old.
_never_dropped = {"capacity": 10_000, "expiry": 2**40, "group_expiry": 2**40}
CHANNEL_LAYERS = {
    "default": (
        {
            "BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer",
            "CONFIG": {"hosts": [REDIS_URL], "prefix": REDIS_PREFIX},
        }
        if REDIS_URL
        else {"BACKEND": "channels.layers.InMemoryChannelLayer", "CONFIG": _never_dropped}
    )
}

LOGGING = logs.configuration()
