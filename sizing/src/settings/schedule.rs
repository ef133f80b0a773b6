//! The hours of the week in which planned changes may be made.

use headroom_model::Timestamp;
use jiff::{
    civil::{Time, Weekday},
    tz::TimeZone,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Schedule {
    /// The open times of day. An empty list means the whole day.
    pub windows: Vec<Window>,
    /// The open days, or every day if empty. An overnight window belongs to the day it opened on.
    pub days: Vec<Weekday>,
    pub zone: TimeZone,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub start: Time,
    /// The exclusive end. If it is at or before `start`, it is on the next day.
    pub end: Time,
}

impl Schedule {
    pub fn is_open(&self, now: Timestamp) -> bool {
        let local = self.zone.to_datetime(now.into());
        let (today, time) = (local.weekday(), local.time());
        let allowed = |day| self.days.is_empty() || self.days.contains(&day);

        if self.windows.is_empty() {
            return allowed(today);
        }
        self.windows.iter().any(|&Window { start, end }| {
            if start < end {
                allowed(today) && (start..end).contains(&time)
            } else {
                (allowed(today) && time >= start) || (allowed(today.previous()) && time < end)
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use jiff::civil::time;

    use super::*;

    fn at(text: &str) -> Timestamp {
        text.parse::<jiff::Timestamp>().unwrap().into()
    }

    fn fridays(start: i8, end: i8, zone: &str) -> Schedule {
        Schedule {
            windows: vec![Window { start: time(start, 0, 0, 0), end: time(end, 0, 0, 0) }],
            days: vec![Weekday::Friday],
            zone: TimeZone::get(zone).unwrap(),
        }
    }

    #[test]
    fn an_overnight_window_belongs_to_the_day_it_opened() {
        let schedule = fridays(22, 4, "UTC");
        assert!(!schedule.is_open(at("2027-01-01T03:00Z")), "early on Friday");
        assert!(schedule.is_open(at("2027-01-01T22:00Z")));
        assert!(schedule.is_open(at("2027-01-02T03:59Z")), "early on Saturday");
        assert!(!schedule.is_open(at("2027-01-02T04:00Z")), "the end is exclusive");
    }

    #[test]
    fn a_window_follows_its_zone_into_summer_time() {
        let schedule = fridays(9, 10, "Europe/Berlin");
        assert!(schedule.is_open(at("2027-01-01T08:30Z")));
        assert!(!schedule.is_open(at("2027-07-02T08:30Z")));
        assert!(schedule.is_open(at("2027-07-02T07:30Z")));
    }
}
