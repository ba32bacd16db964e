"""Only these of django-allauth's pages exist: there is no sign-up, and no link is sent by email."""

from allauth.account import views as allauth
from allauth.mfa.base import views as factors
from allauth.mfa.recovery_codes import views as codes
from allauth.mfa.totp import views as totp
from allauth.mfa.webauthn import views as passkeys
from django.urls import include, path

from accounts import resource
from accounts.signin import sso, views
from accounts.signin.views import factor_page, takes_passkey

signing_in = [
    path("login/", views.sign_in, name="account_login"),
    path("login/code/", takes_passkey(factors.authenticate), name="mfa_authenticate"),
    path("login/passkey/", takes_passkey(passkeys.login_webauthn), name="mfa_login_webauthn"),
    path("logout/", allauth.logout, name="account_logout"),
    path("link/<slug:text>", views.follow_link),
    path("sso/", sso.start, name="account_sso"),
    path("<slug:provider_id>/callback/", sso.callback, name="openid_connect_callback"),
]

signed_in = [
    # allauth returns to these names after a change.
    *(path("", views.account, name=name) for name in ("account", "mfa_index", "mfa_list_webauthn")),
    path("confirm/", views.confirm, name="account_confirm"),
    path("confirm/password/", allauth.reauthenticate, name="account_reauthenticate"),
    path("confirm/code/", factors.reauthenticate, name="mfa_reauthenticate"),
    path(
        "confirm/passkey/",
        takes_passkey(passkeys.reauthenticate_webauthn),
        name="mfa_reauthenticate_webauthn",
    ),
    path("sessions/end/", views.end_other_sessions, name="account_end_sessions"),
    path("notices/dismiss/", views.dismiss_notices, name="account_dismiss_notices"),
    path("tokens/", views.make_token, name="account_make_token"),
    path("tokens/<slug:hint>/revoke/", views.revoke_token, name="account_revoke_token"),
    path("password/", views.password, name="account_password"),
    path("app/add/", factor_page(totp.activate_totp), name="mfa_activate_totp"),
    path("app/remove/", factor_page(totp.deactivate_totp), name="mfa_deactivate_totp"),
    path(
        "passkeys/add/", factor_page(takes_passkey(passkeys.add_webauthn, new=True)), name="mfa_add_webauthn"
    ),
    path("passkeys/<int:pk>/remove/", factor_page(passkeys.remove_webauthn), name="mfa_remove_webauthn"),
    path("codes/", factor_page(codes.view_recovery_codes), name="mfa_view_recovery_codes"),
    path("codes/new/", factor_page(codes.generate_recovery_codes), name="mfa_generate_recovery_codes"),
    path("codes/download/", factor_page(codes.download_recovery_codes), name="mfa_download_recovery_codes"),
]

urlpatterns = [
    path("accounts/", include(signing_in + signed_in)),
    *(
        path(resource.METADATA_PATH[1:] + each, resource.metadata, {"resource": each})
        for each in ("", "/mcp")
    ),
]
