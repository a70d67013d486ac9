"""Writes settings.md from the model: python docs/settings_page.py"""

from itertools import groupby
from pathlib import Path
from statistics import mode

from streamefs.settings import Settings

HEAD = """\
# Settings

Each is a parameter in Python, an option on the command line, and, for a monitor, a key of its \
[configuration](service.md#configuration). "Monitor" stands for `Monitor`, `replay`, `run` and Spark. \
`None` gives the default. A setting marked * can [change in a running monitor](windows.md#changing-settings).
"""
PAGES = {
    "Target and columns": "[Targets](monitoring.md#what-to-watch), [keys](windows.md#a-monitor-for-each-key)",
    "Time": "[Choosing a window](monitoring.md#choosing-a-window), [how time is kept](windows.md#time)",
    "Alerts": "[Monitoring](monitoring.md)",
    "Late outcomes": "[Outcomes that come late](outcomes.md)",
    "Entities": "[Entities and their history](entities.md)",
    "Search": "[Rules](rules.md), [algorithms](algorithms.md)",
    "Before and after": "[Explain](explain.md)",
    "Folds": "[Evaluating](evaluate.md)",
}


def row(name, about, usual):
    option = f"{about.option(name)} {about.metavar or ''}".strip().replace("|", "\\|")
    said, default = about.help, Settings.model_fields[name].default
    if default:
        said += f" Default: `{default[0] if isinstance(default, tuple) else default}`."
    if more := [use for use in about.uses if use not in usual]:
        said += f" Also for {', '.join(more)}."
    if fewer := [use for use in usual if use not in about.uses]:
        said += f" Only for {about.uses[0]}." if len(about.uses) == 1 else f" Not for {', '.join(fewer)}."
    return f"| `{name}`{' *' * about.retunable} | `{option}` | {said} |"


def page():
    lines = [HEAD]
    for topic, group in groupby(Settings.about().items(), lambda each: each[1].topic):
        settings = dict(group)
        usual = mode(about.uses for about in settings.values())
        lines += [
            f"## {topic}\n",
            f"For {', '.join(usual)}. More: {PAGES[topic]}.\n",
            "| Setting | Option | Meaning |",
            "|---|---|---|",
            *(row(name, about, usual) for name, about in settings.items()),
            "",
        ]
    return "\n".join(lines)


if __name__ == "__main__":
    Path(__file__).with_name("settings.md").write_text(page(), encoding="utf-8")
