"""The `notifications` section."""

from dispatch.config.units import Section


class NotificationsConfig(Section):
    pass
