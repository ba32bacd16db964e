from typing import Any

from django.urls import URLPattern, path
from django.views.decorators.http import require_http_methods
from django.views.generic import RedirectView

from secondkey.dashboard.settings import agents, connections, groups, notifications, secrets, users
from secondkey_common.viewers import View, role_required

PAGE, FORM, ACTION = ["GET", "HEAD"], ["GET", "HEAD", "POST"], ["POST"]


def for_admins(route: str, methods: list[str], view: View, name: str, **fixed: Any) -> URLPattern:
    return path(route, role_required("admin")(require_http_methods(methods)(view)), fixed, name=name)


app_name = "settings"
urlpatterns = [
    for_admins("", PAGE, RedirectView.as_view(pattern_name="settings:agents"), "home"),
    for_admins("agents/", FORM, agents.agents, "agents"),
    for_admins("agents/<int:id>/", FORM, agents.agent, "agent"),
    for_admins("agents/<int:id>/keys/", ACTION, agents.issue_key, "issue_key"),
    for_admins("keys/", PAGE, agents.keys, "keys"),
    for_admins("keys/<int:id>/revoke/", ACTION, agents.revoke_key, "revoke_key"),
    for_admins("tokens/<int:id>/revoke/", ACTION, agents.revoke_token, "revoke_token"),
    for_admins("users/", PAGE, users.users, "users"),
    for_admins("second-factor/on/", ACTION, users.set_second_factor, "require_factor", is_required=True),
    for_admins("second-factor/off/", ACTION, users.set_second_factor, "waive_factor", is_required=False),
    for_admins("users/<int:id>/", FORM, users.user, "user"),
    for_admins("users/<int:id>/activate/", ACTION, users.set_active, "activate", is_active=True),
    for_admins("users/<int:id>/deactivate/", ACTION, users.set_active, "deactivate", is_active=False),
    for_admins("users/<int:id>/link/", ACTION, users.sign_in_link, "sign_in_link"),
    for_admins("users/<int:id>/sign-out/", ACTION, users.sign_out, "sign_out"),
    for_admins("users/<int:id>/factors/remove/", ACTION, users.remove_factors, "remove_factors"),
    for_admins("invitations/", FORM, users.invitations, "invitations"),
    for_admins("invitations/<int:id>/withdraw/", ACTION, users.withdraw, "withdraw"),
    for_admins("groups/", FORM, groups.groups, "groups"),
    for_admins("secrets/", FORM, secrets.secrets, "secrets"),
    for_admins("secrets/remove/", ACTION, secrets.remove, "remove_secret"),
    for_admins("connections/", PAGE, connections.connections, "connections"),
    for_admins("connections/connect/", ACTION, connections.connect_shared, "connect_shared"),
    for_admins("connections/revoke/", ACTION, connections.revoke_connection, "revoke_connection"),
    for_admins("notifications/", PAGE, notifications.notifications, "notifications"),
    for_admins("notifications/test/", ACTION, notifications.send_test, "test_notification"),
]
