"""Who rejected the calls of a list, in one query."""

from collections.abc import Iterable

from dispatch.models import Call, Vote
from dispatch.policy.endings import Status


def rejecters(calls: Iterable[Call]) -> dict[str, str]:
    ids = [call.id for call in calls if call.status == Status.REJECTED]
    votes = Vote.objects.filter(approval__call_id__in=ids, approve=False)
    return dict(votes.values_list("approval__call_id", "user__name"))
