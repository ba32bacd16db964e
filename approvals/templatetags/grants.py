from django import template

from approvals.granting import limits_in, only_arguments_of

register = template.Library()
register.filter("limits", limits_in)
register.filter("only_arguments", lambda grant: only_arguments_of(grant).items())
