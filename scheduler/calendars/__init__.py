"""When a schedule is due. Pure: every instant is an argument, and every result is in UTC."""

from scheduler.calendars.base import Calendar
from scheduler.calendars.cron import Cron
from scheduler.calendars.simple import EPOCH, TICK, Bounded, Every, Once, Solar

__all__ = ["EPOCH", "TICK", "Bounded", "Calendar", "Cron", "Every", "Once", "Solar"]
