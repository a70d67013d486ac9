import numpy as np
import pytest

from tests.streams import failing, paged, requests, segment


# In the last two, the climb ends with only three of the hosts.
@pytest.mark.parametrize(("rate", "seed"), [(0.25, 0), (0.25, 1), (0.25, 2), (0.15, 0), (0.15, 1)])
def test_a_change_in_four_of_32_hosts_is_named_with_all_four(rate, seed):
    frame, hosts = requests(20, 2000, seed), ["h03", "h11", "h12", "h29"]
    frame["host"] = np.random.default_rng([seed, 2]).choice([f"h{k:02}" for k in range(32)], len(frame))
    ((step, event),) = paged(failing(frame, (f"hour >= 16 and host in {hosts}", rate), base=0.02))
    (condition,) = event.conditions
    assert (step, condition.column) == (17, "host")
    # By chance, a sound host can seem to have moved too.
    assert {*hosts} <= {*condition.values} and len(condition.values) <= 5


@pytest.mark.parametrize("seed", range(4))
def test_three_faults_at_once_in_a_mean_are_three_segments(seed):
    frame, rng = requests(20, 2000, seed), np.random.default_rng([seed, 2])
    frame["page"] = rng.choice([f"p{k}" for k in range(8)], len(frame))
    slow = frame.eval(
        "hour >= 16 and (page == 'p1' or region == 'africa' or (page == 'p4' and device == 'ios'))"
    )
    frame["latency"] = rng.lognormal(5, 0.5, len(frame)) * np.where(slow, 3, 1)
    told = paged(frame.drop(columns="hour"), target="mean(latency)", classes=None)
    assert sorted((step, segment(event)) for step, event in told) == [
        (17, "device is ios and page is p4"),
        (17, "page is p1"),
        (17, "region is africa"),
    ]


@pytest.mark.parametrize("target", ["outcome", "count()"])
@pytest.mark.parametrize("hours", [0.01, 3])
def test_keys_that_replace_each_other_in_a_release_raise_no_alert(target, hours):
    frame, rng = requests(22, 600), np.random.default_rng(2)
    pod = rng.integers(0, 6, len(frame))
    frame["pod"] = np.where(frame.hour >= 12.4 + hours * pod / 6, "new-", "old-") + pod.astype(str)
    assert paged(failing(frame), target=target, classes=None, by="pod") == []


def test_a_segment_of_two_numbers_has_no_cell_and_is_mostly_told_within_four_steps():
    delays = []
    for seed in range(12):
        frame, rng = requests(24, 2000, seed), np.random.default_rng([seed, 2])
        for k in range(12):
            frame[f"x{k}"] = rng.random(len(frame))
        told = paged(failing(frame, ("hour >= 18 and x3 < 0.25 and x7 < 0.25", 0.4), base=0.13))
        assert all({c.column for c in event.conditions} <= {"x3", "x7"} for _, event in told)
        delays.append(told[0][0] - 18 if told else np.inf)
    assert sum(0 < delay <= 4 for delay in delays) >= 11


@pytest.mark.parametrize("seed", range(4))
def test_a_wide_table_has_cells_for_a_category_with_its_last_number(seed):
    frame, rng = requests(20, 2000, seed), np.random.default_rng([seed, 2])
    for k in range(10):
        frame[f"x{k:02}"] = rng.random(len(frame))
    told = paged(failing(frame, ("hour >= 18 and x09 < 0.125 and region == 'africa'", 0.95), base=0.13))
    assert [(step, {c.column for c in event.conditions}) for step, event in told] == [(19, {"x09", "region"})]


def shoppers(hours, per_hour, seed):
    """Requests with three more columns: two of ten values, and a long tail of customers."""
    frame, rng = requests(hours, per_hour, seed), np.random.default_rng([seed, 2])
    shares = 1 / np.arange(1, 2001)
    return frame.assign(
        page=rng.choice([f"p{k}" for k in range(10)], len(frame)),
        shop=rng.choice([f"s{k}" for k in range(10)], len(frame)),
        customer=rng.choice([f"c{k}" for k in range(2000)], len(frame), p=shares / shares.sum()),
    )


def retried(frame, query, times):
    return frame.loc[frame.index.repeat(np.where(frame.eval(query), times, 1))].reset_index(drop=True)


@pytest.mark.parametrize("target", ["count()", ["outcome == 'bad'", "mean(latency)", "count()"]])
@pytest.mark.parametrize("seed", range(4))
def test_retries_in_a_small_segment_are_one_incident_that_names_what_they_share(target, seed):
    frame = retried(
        shoppers(40, 800, seed), "hour >= 30 and page == 'p1' and shop == 's2' and device == 'ios'", 15
    )
    if target != "count()":
        # Each try has an outcome of its own.
        frame = failing(frame.assign(latency=np.random.default_rng(seed).lognormal(5, 0.5, len(frame))))
    (step, event), *later = paged(frame.drop(columns="hour", errors="ignore"), target=target, classes=None)
    # So small a segment may have no record for some hours, and then come back.
    assert 30 < step <= 34 and all(each.incident == event.incident for _, each in later)
    assert segment(event).removeprefix("device is ios and ") == "page is p1 and shop is s2"


@pytest.mark.parametrize("seed", range(4))
def test_a_new_customer_is_not_taken_for_a_release_that_replaces_the_largest(seed):
    frame = shoppers(40, 300, seed)
    # By chance, the largest customer has a poor hour when the new one comes.
    frame.loc[frame.query("20 <= hour < 21 and customer == 'c0'").index[:14], "customer"] = "new"
    frame = frame.drop(frame.query("hour >= 34 and customer == 'c0'").index)
    told = paged(frame.drop(columns="hour"), target="count()", classes=None)
    assert [segment(event) for step, event in told if step > 34] == ["customer is c0"]


@pytest.mark.parametrize("hours", [20, 60])
@pytest.mark.parametrize("seed", range(2))
def test_the_largest_of_many_customers_stops_and_is_told_at_once_with_its_usual_volume(hours, seed):
    frame = shoppers(hours + 2, 300, seed)
    usual = (frame.customer == "c0").sum() / (hours + 2)
    frame = frame.drop(frame.query(f"hour >= {hours} and customer == 'c0'").index)
    ((step, event),) = paged(frame.drop(columns="hour"), target="count()", classes=None)
    assert (step, segment(event)) == (hours + 1, "customer is c0")
    assert event.before == pytest.approx(usual, rel=0.2)


@pytest.mark.parametrize("seed", range(3))
def test_when_every_record_starts_to_come_five_times_no_segment_seems_to_fall(seed):
    frame = retried(shoppers(50, 300, seed), "hour >= 40", 5)
    # As many are left as before, so that only the noise grows.
    frame = frame[(frame.hour < 40) | (np.rint(frame.hour * 300) % 5 == 0)]
    assert [e.text for _, e in paged(frame.drop(columns="hour"), target="count()", classes=None)] == []


@pytest.mark.parametrize("seed", range(4))
def test_a_new_value_among_columns_of_few_values_is_not_taken_for_copies(seed):
    frame = requests(24, 2000, seed).drop(columns="size")
    frame.loc[(frame.hour >= 20) & (frame.index % 3 == 0), "version"] = "v2"
    (step, event), *_ = paged(failing(frame, ("version == 'v2' and device == 'ios'", 0.4), base=0.03))
    assert (step, segment(event)) == (21, "device is ios and version is v2")
