//! Dates, times, zones and intervals.

use collet_types::{Date, DateTime, Interval, IntervalField, Time, TimeZone, Timestamp};
use jiff::ToSpan;
use rand::Rng;

use crate::{rng, shown};

#[test]
fn the_calendar_agrees_with_an_independent_one() {
    let epoch = jiff::civil::date(1970, 1, 1);
    for days in (Date::MIN.0..Date::MAX.0).step_by(211).chain(10_900..11_400).chain([Date::MAX.0]) {
        let (date, expected) = (Date(days), epoch + days.days());
        assert_eq!(date.to_string(), expected.to_string());
        assert_eq!(date.weekday() as i8, expected.weekday().to_sunday_zero_offset());
        assert_eq!(Date::parse(&date.to_string()), Ok(date));
    }
}

#[test]
fn timestamps_are_read_with_their_zone() {
    let zone = TimeZone::parse("America/Los_Angeles").unwrap();
    let utc = |text| Timestamp::parse(text, &zone).map(|at| at.display(&TimeZone::UTC));
    for (text, expected) in [
        ("2020-1-2", "2020-01-02 08:00:00+00"),
        ("2020-01-02t3:4:5.12z", "2020-01-02 03:04:05.120+00"),
        ("2020-01-02 00:00:00-8:15", "2020-01-02 08:15:00+00"),
        ("2020-01-02 00:00:00 UTC+1", "2020-01-01 23:00:00+00"),
        ("2016-12-31 23:59:60.5 Etc/UTC", "2017-01-01 00:00:00.500+00"),
        ("2024-03-10 02:30:00", "2024-03-10 10:30:00+00"),
        ("2024-11-03 01:30:00", "2024-11-03 08:30:00+00"),
        ("0000-12-31 16:00:00-08", "0001-01-01 00:00:00+00"),
        ("9999-12-31 15:59:59.999999", "9999-12-31 23:59:59.999999+00"),
    ] {
        assert_eq!(shown(utc(text)), expected);
    }
    for text in [
        "9999-12-31 16:00:00",
        "2020-01-02 10:00",
        "2020-01-02 UTC",
        "2020-01-02 10:00:00 +08",
        "2020-01-02 10:00:00+14:01",
        "2020-01-02 10:00:00.1234567",
        "2021-02-29",
        "2020-01-02é",
    ] {
        assert!(utc(text).is_err(), "{text}");
    }
    assert_eq!(shown(TimeZone::parse("IST")), "Invalid time zone: IST");
    assert_eq!(shown(Time::parse("23:59:60.5")), "00:00:00");
    assert!(DateTime::parse("9999-12-31 23:59:60").is_err() && Date::parse("0000-12-31").is_err());
}

#[test]
fn timestamps_survive_their_text_in_any_zone() {
    let mut rng = rng();
    for name in ["Asia/Kolkata", "America/St_Johns", "-14", "+14"] {
        let zone = TimeZone::parse(name).unwrap();
        let random =
            (0..200).map(|_| Timestamp(rng.random_range(Timestamp::MIN.0..Timestamp::MAX.0)));
        for at in random.chain([Timestamp::MIN, Timestamp::MAX]) {
            assert_eq!(Timestamp::parse(&at.display(&zone).to_string(), &TimeZone::UTC), Ok(at));
        }
    }
}

#[test]
fn intervals_are_read_in_every_form() {
    for (text, expected) in [
        ("-1-14", "-2-2 0 0:0:0"),
        ("1 -2:3", "0-0 1 -2:3:0"),
        ("1 2 3", "0-1 2 3:0:0"),
        ("P1Y2W-1DT10H20M30,456S", "1-0 13 10:20:30.456"),
        ("1:2", "Invalid INTERVAL value '1:2'"),
        ("P", "Invalid INTERVAL value 'P'"),
        ("10000-1", "Interval field months '120001' is out of range -120000 to 120000"),
    ] {
        assert_eq!(shown(Interval::parse(text)), expected);
    }
    let seconds = Interval::parse_fields("-.5", IntervalField::Second, IntervalField::Second);
    assert_eq!(shown(seconds), "0-0 0 -0:0:0.500");
    let mut rng = rng();
    for _ in 0..300 {
        let [months, days, micros] =
            [100, 100, 1 << 40].map(|limit| rng.random_range(-limit..limit));
        let interval = Interval::new(months, days, micros).unwrap();
        assert_eq!(Interval::parse(&interval.to_string()), Ok(interval));
        assert_eq!(Interval::parse(&interval.to_iso8601()), Ok(interval));
    }
}
