"""Reports, notebook views and plots, all made from the dicts of snapshots and rule sets.

Matplotlib is imported when the first plot is drawn.
"""

from streamefs.reports.digest import markdown, rules_markdown
from streamefs.reports.pages import rules_html, snapshot_html, write_report, write_rules_report
from streamefs.reports.plots.columns import plot_labels
from streamefs.reports.plots.drift import plot_drift
from streamefs.reports.plots.history import plot_rule_history, plot_timeline
from streamefs.reports.plots.metric import plot_base_rate, plot_incident
from streamefs.reports.plots.patterns import plot_patterns
from streamefs.reports.plots.rules import plot_rules, plot_tpr_fpr
from streamefs.reports.plots.tuning import plot_label_history

__all__ = [
    "markdown",
    "plot_base_rate",
    "plot_drift",
    "plot_incident",
    "plot_label_history",
    "plot_labels",
    "plot_patterns",
    "plot_rule_history",
    "plot_rules",
    "plot_timeline",
    "plot_tpr_fpr",
    "rules_html",
    "rules_markdown",
    "snapshot_html",
    "write_report",
    "write_rules_report",
]
