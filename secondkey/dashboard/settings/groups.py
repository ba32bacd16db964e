"""Groups, beside what the catalog asks of them."""

from collections import defaultdict
from dataclasses import dataclass, field

from django.http import HttpRequest, HttpResponse

from accounts import actions
from accounts.models import Role, User
from accounts.signin.views import user_of
from dispatch.catalog.in_force import current_catalog
from dispatch.policy.terms import Approvers, Budget, Rule
from secondkey.dashboard.settings.common import bound, done, errors_on, show
from secondkey.dashboard.settings.forms import GroupForm
from secondkey_common.errors import Refusal


@dataclass
class Group:
    members: list[User] = field(default_factory=list)
    asked_by: list[str] = field(default_factory=list)
    seats: int = 0  # the most that one hold asks for

    @property
    def missing(self) -> int:
        return max(0, self.seats - sum(member.has_role(Role.REVIEWER) for member in self.members))


def _groups(tenant: str, users: list[User]) -> dict[str, Group]:
    found: dict[str, Group] = defaultdict(Group)
    for user in users:
        for name in user.groups:
            found[name].members.append(user)
    config = current_catalog(tenant).config
    askers: list[Rule | Budget] = [*config.rules, *config.budgets]
    for terms in askers:
        asks = [(terms.escalate.group, 1)] if terms.escalate else []
        if isinstance(terms.approvers, Approvers) and terms.approvers.group:
            asks.append((terms.approvers.group, terms.approvers.count))
        for name, seats in asks:
            found[name].asked_by.append(terms.name)
            found[name].seats = max(found[name].seats, seats)
    return dict(sorted(found.items()))


def groups(request: HttpRequest) -> HttpResponse:
    admin = user_of(request)
    users = list(User.objects.filter(tenant_id=admin.tenant_id, is_active=True).order_by("username"))
    found, chosen = _groups(admin.tenant_id, users), request.GET.get("group", "")
    initial = {"name": chosen, "members": [user.name for user in users if chosen in user.groups]}
    form = bound(request, GroupForm, users=[user.name for user in users], initial=initial)
    form.fields["name"].disabled = is_known = chosen in found
    if form.is_valid():
        name, members = form.cleaned_data["name"], form.cleaned_data["members"]
        with errors_on(form):
            if not is_known and name in found and found[name].members:
                raise Refusal(f"There is already a group named {name!r}. Edit it from the list.")
            if not (is_known or members):
                raise Refusal("Choose at least one member.")
            actions.set_group_members(admin.tenant_id, name, members, actor=admin.actor)
            return done(request, request.path, f"Saved {name}.")
    return show(request, "groups", "groups", groups=list(found.items()), form=form, is_known=is_known)
