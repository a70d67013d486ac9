"""Repeats the ozone study of Rajeswari's "Class association rule mining on a temporal database using fuzzy
logic with genetic approach", and says which of its claims reproduce.

    python examples/ozone_study.py onehr.data [--plot counts.png]

The data is UCI's Ozone Level Detection, by Kun Zhang, Wei Fan and XiaoJing Yuan. These claims don't hold:

- CFS chooses five columns. It chooses 19 others, as Weka 3.6.14 does. The rest uses the paper's five.
- Tuning shifts a label by -0.1. No label moves at a minimum support of 0.001 or 0.01.
- "WSR_AV is Medium → ozone" has a confidence of 0.5. It has 0.019.
- Tuned labels give fewer rules. They give fewer than the search of Hong et al. (2006) at all six supports,
  but than fixed labels at only two.
- They give more confident rules. They average 0.040, as fixed labels do, against 0.060 for crisp intervals.
- Tuning is faster than Hong's approach. It is no faster for as many evaluations.

Run without the data, it prints:

    This study needs onehr.data …
"""

import argparse
import sys
import time
from statistics import fmean

import pandas as pd
from matplotlib.figure import Figure

import streamefs

NO_DATA = (
    "This study needs onehr.data from the UCI Machine Learning Repository's Ozone Level Detection, which "
    "StreamEFS doesn't ship. Download it, then run: python examples/ozone_study.py PATH/onehr.data"
)
COLUMNS = [
    "Date",
    *(f"{kind}{hour}" for kind in ("WSR", "T") for hour in (*range(24), "_PK", "_AV")),
    *(f"{kind}{level}" for level in (85, 70, 50) for kind in ("T", "RH", "U", "V", "HT")),
    *("KI", "TT", "SLP", "SLP_", "Precp", "day"),
]
PAPERS_COLUMNS = ["WSR_AV", "T_PK", "RH50", "HT50", "V70"]
# The paper's three approaches are crisp, fixed and lateral. It calls the fixed labels Hong's.
TUNINGS = ("crisp", "fixed", "hong", "lateral")
SUPPORTS = (0.001, 0.01, 0.05, 0.1, 0.2, 0.3)
CONFIDENCES = (0.01, 0.05, 0.1, 0.2, 0.5, 0.9, 0.99)
# The paper's minimum support for its counts by confidence, and for its example rule; and a high one.
USUAL, LOWEST, HIGH = 0.01, 0.001, 0.1


def read_days(path):
    """The complete records, as in the paper."""
    days = streamefs.read(path, names=COLUMNS, kinds={"Date": "ignored", "day": "numeric"}).dropna()
    return days.assign(day=days["day"].map({0: "normal", 1: "ozone"}))


def mine(days, **settings):
    return streamefs.mine(days, "day", algorithm="fuzzy-car", settings=settings)


def verdict(claim, holds, finding):
    print(f"\nClaim: {claim}\n  {'Reproduces' if holds else 'Does not reproduce'}: {finding}")


def show_columns(days):
    print("\n1. The chosen columns\n")
    chosen = sorted({column for rule in mine(days, tuning="fixed", conditions=1) for column in rule.columns})
    print(f"The paper's: {', '.join(PAPERS_COLUMNS)}\nOurs:        {', '.join(chosen)}")
    both = [column for column in PAPERS_COLUMNS if column in chosen]
    verdict(
        "CFS with best-first search chooses the paper's five columns.",
        set(chosen) == set(PAPERS_COLUMNS),
        f"it chooses {len(chosen)}, and {len(both)} of them are the paper's. The rest uses the paper's five.",
    )


def labels_of(rules):
    """Each frequent label's shift and the values that it covers."""
    conditions = {condition for rule in rules for condition in rule.conditions}
    return {
        (each.column, each.labels[0].label): (each.labels[0].shift, *each.ranges[0]) for each in conditions
    }


def show_labels(found):
    print("\n2. The labels: shift, and the values that have a degree of 0.5 or more\n")
    cases = {"fixed": found["fixed", LOWEST]}
    cases |= {f"tuned, support {support}": found["lateral", support] for support in (USUAL, HIGH)}

    def cell(shift, low, high):
        values = f"< {high:g}" if low is None else f"≥ {low:g}" if high is None else f"{low:g} to {high:g}"
        return f"{shift:+.2f}  {values}"

    cells = {name: {key: cell(*at) for key, at in labels_of(rules).items()} for name, rules in cases.items()}
    order = pd.MultiIndex.from_product([PAPERS_COLUMNS, ["Low", "Medium", "High"]])
    print(pd.DataFrame(cells).reindex(order).fillna("not frequent").to_string())
    _, low, high = labels_of(found["fixed", LOWEST])["WSR_AV", "Medium"]
    verdict(
        "The fixed label Medium of WSR_AV runs from 1.975 to 4.925.",
        abs(low - 1.975) + abs(high - 4.925) < 0.03,
        f"it runs from {low:g} to {high:g}.",
    )
    tuned = labels_of(found["lateral", LOWEST])
    shift = tuned["WSR_AV", "Medium"][0]
    verdict(
        f"At a support of {LOWEST}, CHC shifts that label by -0.1, and it then runs from 1.375 to 2.255.",
        abs(shift + 0.1) < 0.05,
        f"the shift is {shift:g}, and {sum(at[0] != 0 for at in tuned.values())} of {len(tuned)} labels move."
        "\n  The paper's fitness is highest for even labels, unless one of them is not frequent."
        f"\n  Nor can a shift narrow a label from a width of {high - low:.2f} to 0.88.",
    )


def show_example_rule(days):
    print("\n3. The paper's example: WSR_AV is Medium → ozone\n")
    printed = {"crisp": (0.007, 0.014), "fixed": (0.418, 0.5), "lateral": (0.016, 0.5)}
    rows = {}
    for tuning, (support, confidence) in printed.items():
        rules = mine(
            days, selection="none", tuning=tuning, min_support=LOWEST, min_confidence=0, conditions=1
        )
        [rule] = rules.filter(lambda rule: rule.text.startswith("WSR_AV is Medium"), classes="ozone")
        ours = rule.fuzzy_measures
        rows[tuning] = (ours["support"], support, ours["confidence"], confidence)
    columns = ["support", "paper's support", "confidence", "paper's confidence"]
    table = pd.DataFrame.from_dict(rows, orient="index", columns=columns)
    print(table.round(3).to_string())
    share = rule.counts.class_total / rule.counts.total
    verdict(
        "With fuzzy labels, this rule has a confidence of 0.5.",
        abs(table.loc["lateral", "confidence"] - 0.5) < 0.05,
        f"it has {table.loc['lateral', 'confidence']:.3f}. Ozone days are {share:.1%} of all, so no rule for "
        "them can have a support of 0.418 either.",
    )


def show_counts(found):
    by_support = pd.DataFrame({t: {s: len(found[t, s]) for s in SUPPORTS} for t in TUNINGS})
    by_confidence = pd.DataFrame(
        {t: {c: len(found[t, USUAL].filter(min_fuzzy_confidence=c)) for c in CONFIDENCES} for t in TUNINGS}
    )
    by_support.index.name, by_confidence.index.name = "minimum support", "minimum confidence"
    print(f"\n4. Rules of both classes, at a confidence of 0.01\n\n{by_support.to_string()}")
    print(f"\nAt a support of {USUAL}\n\n{by_confidence.to_string()}")
    for claim, fewer in {
        "Crisp intervals give the fewest rules.": by_support["crisp"] < by_support.iloc[:, 1:].min(axis=1),
        "Tuned labels give fewer rules than fixed ones.": by_support["lateral"] < by_support["fixed"],
        "Tuned labels give fewer rules than Hong's search.": by_support["lateral"] < by_support["hong"],
    }.items():
        verdict(claim, fewer.all(), f"that is so at {fewer.sum()} of {len(fewer)} supports.")
    means = {
        t: fmean(rule.fuzzy_measures["confidence"] for rule in found[t, USUAL].filter(classes="ozone"))
        for t in TUNINGS
    }
    verdict(
        "Tuned labels give more confident rules.",
        means["lateral"] > max(means["crisp"], means["fixed"]),
        f"the rules for ozone average {', '.join(f'{means[t]:.3f} ({t})' for t in TUNINGS)}.",
    )
    return by_support, by_confidence


def show_time(days):
    print("\n5. CPU time, with rules of one condition so that tuning is most of it\n")
    seconds = dict.fromkeys(TUNINGS, 0.0)
    for tuning in TUNINGS * 5:
        start = time.process_time()
        mine(days, selection="none", tuning=tuning, conditions=1)
        seconds[tuning] += (time.process_time() - start) / 5
    print(pd.Series(seconds).round(3).to_string())
    for other, name in (("hong", "Hong's search"), ("fixed", "fixed labels")):
        ratio = seconds["lateral"] / seconds[other]
        verdict(
            f"Lateral tuning is clearly faster than {name}.",
            ratio < 0.9,
            f"it takes {ratio:.1f} times as long.",
        )


def plot(counts, path):
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    for ax, table in zip(figure.subplots(1, 2), counts, strict=True):
        table.plot(ax=ax, style=["s-", "o-", "^-", "x--"], logx=True, ylabel="rules", ylim=(0, None))
    figure.savefig(path, dpi=120)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", nargs="?", help="the path of onehr.data")
    parser.add_argument("--plot", metavar="FILE", help="also draw the rule counts")
    args = parser.parse_args()
    if args.data is None:
        print(NO_DATA)
        return
    try:
        days = read_days(args.data)
    except (streamefs.InputError, OSError) as error:
        sys.exit(f"{error}\n{NO_DATA}")
    print(f"{len(days):,} complete days (the paper has 1,838), {(days['day'] == 'ozone').sum()} with ozone.")
    show_columns(days)
    days = days[[*PAPERS_COLUMNS, "day"]]
    found = {(t, s): mine(days, selection="none", tuning=t, min_support=s) for t in TUNINGS for s in SUPPORTS}
    show_labels(found)
    show_example_rule(days)
    counts = show_counts(found)
    show_time(days)
    if args.plot:
        plot(counts, args.plot)


if __name__ == "__main__":
    main()
