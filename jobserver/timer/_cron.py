"""A cron spec in a time zone.

cronsim matches the spec against the local clock's face, and knows no zone here. Its own handling of zones returns
times in the past during a repeated hour, and misses runs where the clocks change by half an hour.
"""

from __future__ import annotations

from bisect import bisect
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError

from jobserver.timer._cron_spec import NICKNAMES, fields_of

SECOND = timedelta(seconds=1)


@dataclass(frozen=True, slots=True)
class Schedule:
    fields: tuple[str, ...]
    zone: ZoneInfo | timezone

    def after(self, moment: datetime) -> datetime | None:
        """The first run after `moment`, if there is any. Both are in UTC."""
        starts = [moment]
        local = moment.astimezone(self.zone)
        second_pass = local.replace(fold=1).astimezone(UTC)
        if second_pass > moment and not self._hour_is_fixed:
            # The clocks are about to go back, so times that the face has passed will come again.
            starts.append(self._change_between(moment, second_pass))
        return min(filter(None, (self._search(start, start is not moment) for start in starts)), default=None)

    @property
    def _hour_is_fixed(self) -> bool:
        return not self.fields[-4].startswith("*")

    def _search(self, start: datetime, inclusive: bool) -> datetime | None:
        face, past = start.astimezone(self.zone).replace(tzinfo=None), start
        if inclusive:
            face, past = face - SECOND, past - SECOND
        for match in CronSim(" ".join(self.fields), face):
            first, second = (match.replace(tzinfo=self.zone, fold=fold).astimezone(UTC) for fold in (0, 1))
            if first > second:  # the face skips this time
                if self._hour_is_fixed:
                    return self._change_between(second, first)
            elif first > past:
                return first
            elif second > past and not self._hour_is_fixed:
                return second
        return None

    def _change_between(self, before: datetime, after: datetime) -> datetime:
        """The moment at which the clocks change."""
        before = before.replace(microsecond=0)
        offset = before.astimezone(self.zone).utcoffset()
        seconds = range((after - before) // SECOND + 1)
        steps = bisect(seconds, False, key=lambda n: (before + n * SECOND).astimezone(self.zone).utcoffset() != offset)
        return before + steps * SECOND


def checked_schedule(spec: object, tz: object, now: datetime) -> tuple[Schedule, datetime]:
    """The schedule and its first run."""
    if not isinstance(spec, str):
        raise TypeError(f"spec must be a str, as in '0 5 * * *', not {type(spec).__name__}")
    schedule = Schedule(fields_of(spec), _checked_zone(tz))
    try:
        CronSim(" ".join(schedule.fields), now)
    except CronSimError as error:
        raise ValueError(
            f"spec {spec!r} is not valid ({str(error).lower()}); "
            f"give minute, hour, day, month and weekday, as in '0 5 * * *', or one of {', '.join(NICKNAMES)}"
        ) from None
    if (first := schedule.after(now)) is None:
        raise ValueError(f"spec {spec!r} never matches a date")
    return schedule, first


def _checked_zone(tz: object) -> ZoneInfo | timezone:
    if isinstance(tz, ZoneInfo | timezone):
        return tz
    if not isinstance(tz, str):
        raise TypeError(f"tz must be a zone's name, as in 'Asia/Seoul', or a ZoneInfo, not {type(tz).__name__}")
    if (zone := zone_named(tz)) is None:
        raise ValueError(f"tz {tz!r} is not a known time zone; give a name such as 'Asia/Seoul' or 'UTC'")
    return zone


def zone_named(key: str) -> ZoneInfo | None:
    try:
        return ZoneInfo(key)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return None
