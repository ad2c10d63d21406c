"""`at`, `cron` and `utcnow`, on the manual clock."""

import math
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest

from jobserver import ManualTimer

START = datetime(2026, 1, 1, tzinfo=UTC)
HOUR, DAY = timedelta(hours=1), timedelta(days=1)


class Runs(list):
    def __init__(self, start=START):
        self.timer = ManualTimer(start=start)

    def __call__(self):
        self.append(self.timer.utcnow)


@pytest.fixture
def runs():
    return Runs()


def test_utcnow_starts_where_told_and_is_in_utc():
    assert ManualTimer().utcnow.isoformat() == "2000-01-01T00:00:00+00:00"
    timer = ManualTimer(start=datetime(2026, 1, 1, 9, tzinfo=ZoneInfo("Asia/Seoul")))
    timer.advance(1.5)
    assert timer.utcnow.isoformat() == "2026-01-01T00:00:01.500000+00:00"


@pytest.mark.parametrize("who", ["top", "child"])
@pytest.mark.parametrize("scale", [1, 0.001, 7])
def test_dates_are_exact_whatever_the_scale(runs, who, scale):
    timer = runs.timer if who == "top" else runs.timer.child().child()
    when = START + timedelta(hours=5, microseconds=1)
    job = timer.at(when, runs)
    timer.cron("0 15 * * *", runs, tz="Asia/Seoul")
    timer.scale = scale
    runs.timer.advance(HOUR)
    assert (job.remaining, timer.utcnow) == (14400.000001, START + HOUR)
    runs.timer.advance(2 * DAY)
    assert (runs, job.active) == ([when, START + 6 * HOUR, START + DAY + 6 * HOUR], False)


@pytest.mark.parametrize("held_by", ["pause", "the top's pause", "stall"])
def test_what_fell_due_meanwhile_runs_once_afterwards(runs, held_by):
    child = runs.timer.child()
    child.cron("0 5 * * *", runs, tz="UTC")
    child.at(START + DAY, runs)
    if held_by == "stall":
        runs.timer.jump(3 * DAY)
    else:
        paused = child if held_by == "pause" else runs.timer
        paused.pause()
        runs.timer.advance(3 * DAY)
        assert (runs, child.utcnow, child.pending) == ([], START + 3 * DAY, 2)
        paused.resume()
    runs.timer.advance(DAY)
    assert runs == [START + 3 * DAY] * 2 + [START + 3 * DAY + 5 * HOUR]


@pytest.mark.parametrize("scale", [1, 2])
def test_dates_and_delays_share_one_order(scale):
    timer, ran = ManualTimer(start=START), []
    timer.scale = scale
    timer.after(3600 * scale, ran.append, "a")
    timer.at(START + HOUR, ran.append, "b")
    timer.after(3600 * scale, ran.append, "c")
    timer.cron("0 1 * * *", ran.append, "d", tz=UTC)
    timer.at(START + HOUR / 2, ran.append, "first")
    assert [job.args[0] for job in timer.jobs()] == ["first", *"abcd"]
    timer.advance(HOUR)
    assert ran == ["first", *"abcd"]


def test_dates_that_a_pause_held_run_in_their_order():
    timer, ran = ManualTimer(start=START), []
    for hours in (5, 3, 4):
        timer.at(START + hours * HOUR, ran.append, hours)
    timer.pause()
    timer.advance(DAY)
    timer.resume()
    timer.flush()
    assert ran == [3, 4, 5]


@pytest.mark.parametrize("years", [200, 500])
@pytest.mark.parametrize("microseconds", range(4))
def test_a_date_centuries_away_comes_and_is_not_early(runs, years, microseconds):
    when = START + years * 365 * DAY + timedelta(microseconds=microseconds)
    runs.timer.at(when, runs)
    runs.timer.advance(years * 366 * DAY)
    assert timedelta(0) <= runs[0] - when <= timedelta(microseconds=2)


def test_a_date_that_has_passed_runs_at_the_next_flush(runs):
    runs.timer.at(START - DAY, runs.timer.at, datetime.min.replace(tzinfo=UTC), runs)
    assert [runs.timer.flush() for _ in range(3)] == [1, 1, 0]
    assert runs == [START]


def test_a_date_is_a_cooldown_and_shares_keys_with_delays(runs):
    timer = runs.timer
    delay = timer.after(1, pytest.fail, key="ban")
    ban = timer.at(START + DAY, key="ban")
    assert (delay.active, timer.remaining("ban"), ban.fn) == (False, 86400, None)
    timer.after(5, runs, key="ban")
    timer.at(datetime.max.replace(tzinfo=UTC), pytest.fail)
    timer.advance(2 * DAY)
    assert (ban.active, runs, timer.pending) == (False, [START + timedelta(seconds=5)], 1)


def test_a_date_set_after_all_others_have_run_or_were_cancelled_still_comes(runs):
    runs.timer.at(START + HOUR, lambda: runs.timer.at(START + 3 * HOUR, runs))
    runs.timer.at(START + 2 * HOUR, pytest.fail).cancel()
    runs.timer.advance(DAY)
    assert runs == [START + 3 * HOUR]


@pytest.mark.parametrize(("delay", "hours"), [(1, [1, 5, 29]), (7, [7, 29]), (math.inf, [])])
def test_reschedule_sets_the_next_run_and_the_spec_goes_on_from_there(runs, delay, hours):
    runs.timer.cron("0 5 * * *", runs, tz="UTC").reschedule(delay * 3600)
    runs.timer.advance(2 * DAY)
    assert runs == [START + n * HOUR for n in hours]


def test_the_same_cron_under_its_key_keeps_a_run_that_is_due(runs):
    first = runs.timer.cron("0 5 * * *", pytest.fail, tz="UTC", key="day")
    runs.timer.jump(6 * HOUR)
    assert runs.timer.cron("0 5 * * *", runs, tz=ZoneInfo("UTC"), key="day") is first
    runs.timer.flush()
    runs.timer.cron("0 7 * * *", runs, tz="UTC", key="day")
    runs.timer.advance(DAY)
    assert (runs, first.active) == ([START + 6 * HOUR, START + 7 * HOUR], False)


def test_a_cron_goes_on_after_an_error_and_ends_with_its_timer():
    errors = []
    timer = ManualTimer(lambda error, job: errors.append(job.key))
    child = timer.child()
    child.cron("*/20 * * * * *", lambda: 1 / 0, tz=timezone(9 * HOUR), key="k")
    timer.advance(60)
    child.close()
    timer.advance(60)
    assert (errors, timer.pending) == (["k"] * 3, 0)


NEW_YORK, SANTIAGO, LORD_HOWE = "America/New_York", "America/Santiago", "Australia/Lord_Howe"
CHANGES = {
    NEW_YORK: (date(2024, 3, 10), date(2024, 11, 3)),  # at 02:00, on an hour and back
    SANTIAGO: (date(2024, 9, 8), date(2024, 4, 7)),  # at midnight
    LORD_HOWE: (date(2024, 10, 6), date(2024, 4, 7)),  # at 02:00, by half an hour
}


def runs_around(zone, day, spec):
    runs = Runs(datetime(day.year, day.month, day.day, 12, tzinfo=ZoneInfo(zone)) - DAY)
    runs.timer.cron(spec, runs, tz=zone)
    runs.timer.advance(timedelta(hours=42))
    return runs


@pytest.mark.parametrize(
    ("zone", "change", "spec", "expected"),
    [
        (NEW_YORK, 0, "30 2 * * *", ["10 03:00 -0400", "11 02:30 -0400"]),
        (NEW_YORK, 0, "*/20 2 10 * *", ["10 03:00 -0400"]),
        (NEW_YORK, 0, "0 2,3 10 * *", ["10 03:00 -0400"]),
        (NEW_YORK, 1, "30 1 * * *", ["03 01:30 -0400", "04 01:30 -0500"]),
        (NEW_YORK, 1, "*/30 1 3 * *", ["03 01:00 -0400", "03 01:30 -0400"]),
        (NEW_YORK, 1, "0 30 1 3 * *", ["03 01:30 -0400"]),
        (SANTIAGO, 0, "0 0 * * *", ["08 01:00 -0300", "09 00:00 -0300"]),
        (SANTIAGO, 1, "30 23 * * *", ["06 23:30 -0300", "07 23:30 -0400"]),
        (SANTIAGO, 1, "0 0 * * *", ["07 00:00 -0400", "08 00:00 -0400"]),
        (LORD_HOWE, 0, "15 2 * * *", ["06 02:30 +1100", "07 02:15 +1100"]),
        (LORD_HOWE, 0, "*/30 5 6 * *", ["06 05:00 +1100", "06 05:30 +1100"]),
        (LORD_HOWE, 1, "45 1 * * *", ["07 01:45 +1100", "08 01:45 +1030"]),
    ],
)
def test_a_fixed_hour_runs_once_when_repeated_and_just_after_the_gap_when_skipped(zone, change, spec, expected):
    runs = runs_around(zone, CHANGES[zone][change], spec)
    assert [run.astimezone(ZoneInfo(zone)).strftime("%d %H:%M %z") for run in runs] == expected


@pytest.mark.parametrize("zone", CHANGES)
@pytest.mark.parametrize("change", [0, 1])
@pytest.mark.parametrize(
    ("spec", "matches"),
    [
        ("*/10 * * * *", lambda face: face.minute % 10 == 0),
        ("45 * * * *", lambda face: face.minute == 45),
        ("0 */2 * * *", lambda face: face.minute == face.hour % 2 == 0),
    ],
)
def test_a_starred_hour_runs_whenever_the_clocks_show_it(zone, change, spec, matches):
    runs = runs_around(zone, CHANGES[zone][change], spec)
    minutes = [runs.timer.utcnow - timedelta(minutes=n) for n in reversed(range(42 * 60))]
    assert runs == [moment for moment in minutes if matches(moment.astimezone(ZoneInfo(zone)))]


def test_a_cron_made_in_the_second_pass_of_an_hour_does_not_run_in_the_past():
    runs = Runs(datetime(2024, 11, 3, 1, 10, fold=1, tzinfo=ZoneInfo(NEW_YORK)))
    runs.timer.cron("30 1 * * *", runs, tz=NEW_YORK)
    runs.timer.advance(DAY + HOUR)
    assert runs == [datetime(2024, 11, 4, 6, 30, tzinfo=UTC)]


@pytest.mark.parametrize(
    ("call", "error", "named"),
    [
        (lambda t: t.at(datetime(2030, 1, 1), print, key="k"), ValueError, "when is naive"),
        (lambda t: t.at(date(2030, 1, 1), print, key="k"), TypeError, "when"),
        (lambda t: t.at(START, None, "argument", key="k"), TypeError, "fn"),
        (lambda t: t.cron("0 25 * * *", print, tz="UTC", key="k"), ValueError, "spec.*bad hour"),
        (lambda t: t.cron("daily", print, tz="UTC", key="k"), ValueError, "spec.*number of fields"),
        (lambda t: t.cron("", print, tz="UTC", key="k"), ValueError, "spec"),
        (lambda t: t.cron("0 0 30 2 *", print, tz="UTC", key="k"), ValueError, "spec.*day-of-month"),
        (lambda t: t.cron("0 0 */20 * 1#2", print, tz="UTC", key="k"), ValueError, "spec.*never matches"),
        (lambda t: t.cron(5, print, tz="UTC", key="k"), TypeError, "spec"),
        (lambda t: t.cron("0 5 * * *", None, tz="UTC", key="k"), TypeError, "fn"),
        (lambda t: t.cron("0 5 * * *", print, tz=None, key="k"), TypeError, "tz"),
        *[(lambda t, z=z: t.cron("0 5 * * *", print, tz=z), ValueError, "tz") for z in ("KST", "Asia", "", "../x")],
        (lambda t: ManualTimer(start=datetime(2030, 1, 1)), ValueError, "start is naive"),
    ],
)
def test_a_bad_argument_is_refused_by_name_and_changes_nothing(runs, call, error, named):
    job = runs.timer.after(1, key="k")
    with pytest.raises(error, match=named):
        call(runs.timer)
    assert runs.timer.jobs() == [job]


def test_zones_are_found_on_a_system_that_has_none():
    program = """
import zoneinfo, jobserver
zoneinfo.reset_tzpath([])
print(jobserver.ManualTimer().cron("0 10 * * *", print, tz="Asia/Seoul").remaining)
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "3600.0\n"


def first_runs(spec):
    runs = Runs()
    runs.timer.cron(spec, runs, tz="Asia/Seoul")
    while len(runs) < 12:
        runs.timer.advance(runs.timer.jobs()[0].remaining)
    return runs


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("@hourly", "0 * * * *"),
        ("@daily", "0 0 * * *"),
        (" @Midnight\n", "0 0 * * *"),
        ("@weekly", "0 0 * * SUN"),
        ("@monthly", "0 0 1 * *"),
        ("@yearly", "0 0 1 JAN *"),
        ("@ANNUALLY", "0 0 1 JAN *"),
        ("0 0 9 ? * MON", "0 9 * * MON"),
        ("0 9 15 * ?", "0 9 15 * *"),
        ("0 9 * * SAT-SUN", "0 9 * * SAT,SUN"),
        ("0 9 * * fri-mon,wed", "0 9 * * FRI,SAT,SUN,MON,WED"),
        ("0 9 * * MON-SUN", "0 9 * * *"),
        ("0 9 * * 7-2", "0 9 * * SUN,MON,TUE"),
        ("0 9 * * 6-0", "0 9 * * SAT,SUN"),
        ("0 22-2 * * *", "0 22,23,0,1,2 * * *"),
        ("0 21-4/3 * * *", "0 21,0,3 * * *"),
        ("58-1 9 * * *", "58,59,0,1 9 * * *"),
        ("59-0 0 9 * * *", "59,0 0 9 * * *"),
        ("0 9 30-1 * *", "0 9 30,31,1 * *"),
        ("0 9 1 NOV-FEB *", "0 9 1 11,12,1,2 *"),
        ("0, 30 9 * * MON , WED", "0,30 9 * * MON,WED"),
        ("０　９　＊　＊　＊", "0 9 * * *"),
    ],
)
def test_a_spec_may_be_written_as_people_write_it(written, meant):
    assert first_runs(written) == first_runs(meant)


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("@reboot", "one of @hourly"),
        ("? 9 * * *", "bad minute"),
        ("0 24-2 * * *", "bad hour"),
        ("0 22-2/0 * * *", "bad hour"),
        ("0 9 5-0 * *", "bad day-of-month"),
        ("0 9 * FRI-MON *", "bad month"),
        ("0 9 * * 8-1", "bad day-of-week"),
        ("0 0 9 ? * MON 2030", "wrong number of fields"),
    ],
)
def test_a_bad_spec_is_refused_with_the_cause(runs, spec, cause):
    with pytest.raises(ValueError, match=cause):
        runs.timer.cron(spec, runs, tz="UTC")


def test_two_ways_to_write_a_spec_are_the_same_cron(runs):
    assert runs.timer.cron("@daily", runs, tz="UTC", key="k") is runs.timer.cron("0 0 ? * *", runs, tz="UTC", key="k")
