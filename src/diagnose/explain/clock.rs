//! Reads the time of day that a program or a launcher put before a message.
//! Many forms have no year and no zone, so both are ignored.

const DAY: i64 = 86_400;
const YEAR: i64 = 366 * DAY;
const MONTHS: [&str; 12] = [
    "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec",
];
const DAYS_BEFORE: [i64; 12] = [0, 31, 60, 91, 121, 152, 182, 213, 244, 274, 305, 335];

/// Seconds since a new year.
pub type Time = i64;

fn start_of_day(month: usize, day: i64) -> Option<Time> {
    let before = DAYS_BEFORE.get(month.checked_sub(1)?)?;
    (1..=31).contains(&day).then_some((before + day - 1) * DAY)
}

/// Splits off the digits at the end.
fn last_number(text: &str) -> (&str, &str) {
    let rest = text.trim_end_matches(|letter: char| letter.is_ascii_digit());
    (rest, &text[rest.len()..])
}

/// The date at the end of `text`: `2026-01-12`, `01/12`, `jan 12`, or glog's `e0112` and `e112`.
fn date_at_end(text: &str) -> Option<Time> {
    let (rest, digits) = last_number(text);
    let number: i64 = digits.parse().ok()?;
    if digits.len() > 2 {
        let is_glog = rest.ends_with(['i', 'w', 'e', 'f']);
        return start_of_day((number / 100 % 100) as usize, number % 100).filter(|_| is_glog);
    }
    if let Some(rest) = rest.strip_suffix(['-', '/']) {
        return start_of_day(last_number(rest).1.parse().ok()?, number);
    }
    let rest = rest.trim_end();
    let month = MONTHS.iter().position(|month| rest.ends_with(month))?;
    start_of_day(month + 1, number)
}

/// The time whose first colon is at `colon`, if a date stands before it.
fn clock_at(text: &str, colon: usize) -> Option<Time> {
    let start = colon.checked_sub(3)?;
    let [b' ' | b't' | b'_', _, _, _, _, _, b':', _, _] = text.as_bytes().get(start..start + 9)?
    else {
        return None;
    };
    let mut seconds = 0;
    for at in [start + 1, start + 4, start + 7] {
        seconds = seconds * 60 + text.get(at..at + 2)?.parse::<i64>().ok()?;
    }
    Some(date_at_end(&text[..start])? + seconds)
}

/// UCX's `[1767000000.120044]`, from after the bracket.
fn epoch_at_start(text: &str) -> Option<Time> {
    if text.as_bytes().get(10) != Some(&b'.') {
        return None;
    }
    let instant = jiff::Timestamp::from_second(text[..10].parse().ok()?).ok()?;
    let date = jiff::tz::Offset::UTC.to_datetime(instant).date();
    Some(start_of_day(date.month() as usize, date.day().into())? + instant.as_second() % DAY)
}

/// The first time in a text in lower case.
pub fn time_in(text: &str) -> Option<Time> {
    memchr::memchr2_iter(b':', b'[', text.as_bytes()).find_map(|at| match text.as_bytes()[at] {
        b':' => clock_at(text, at),
        _ => epoch_at_start(&text[at + 1..]),
    })
}

/// Moves a time by a year if that brings it nearer to `other`, for a job that runs over New Year.
pub fn nearest_to(time: Time, other: Time) -> Time {
    other + (time - other + YEAR / 2).rem_euclid(YEAR) - YEAR / 2
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_gives_the_same_time() {
        for text in [
            "3: [2026-01-12 10:15:04] gpu-01:20137:20198 [0] ",
            "[pod/a/b] 2026-01-12t10:15:04.123456789z ",
            "e0112 10:15:04.396000 20402 ",
            "e20260112 10:15:04.396000 20402 ",
            "[rank1]:[e112 10:15:04.100200300 ",
            "[mon jan 12 10:15:04 2026] ",
            "jan 12 10:15:04 gpu-01 kernel: ",
            "error 01-12 10:15:04 [core.py:396] ",
            "2026/01/12 10:15:04 ",
            "[1768212904.120044] [gpu-02:21870:0] ",
        ] {
            assert_eq!(time_in(text), Some(11 * DAY + 36_904), "{text}");
        }
    }

    #[test]
    fn other_numbers_are_no_time() {
        for text in [
            "[ 8812.100210] mlx5_core 0000:41:00.0: ",
            "rmac 00:00:12:00:53:01",
            "step 410 00:10:15 left",
            "gpu-01:20:21 [0]",
        ] {
            assert_eq!(time_in(text), None, "{text}");
        }
    }

    #[test]
    fn new_year_comes_after_the_old_one() {
        let old = time_in("dec 31 23:59:59").unwrap();
        let new = time_in("jan  1 00:00:01").unwrap();
        assert_eq!(nearest_to(new, old), old + 2);
    }
}
