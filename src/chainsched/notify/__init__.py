"""Mail and alerts. Metrics need an extra, and are in `chainsched.notify.metrics`."""

from chainsched.notify.alerts import Overdue, alert_if_late, alert_if_slow, late_alert, slow_alert
from chainsched.notify.mailer import Mailer
from chainsched.notify.rules import MailRule
from chainsched.notify.smtp import MailServer

__all__ = [
    "MailRule",
    "MailServer",
    "Mailer",
    "Overdue",
    "alert_if_late",
    "alert_if_slow",
    "late_alert",
    "slow_alert",
]
