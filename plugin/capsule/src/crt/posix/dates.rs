//! Conversions of dates. libc's read the time zone with its `malloc`, which on a thread of the capsule's would leave an
//! arena. A library may well use them there, to stamp its first line of log. So on such a thread local time is UTC,
//! unless libraries have been added, which are owed the real thing. Where a time zone is large, that goes for any thread.

use crate::scope::with_current_scope;
use ebb_sys::process::HAS_SMALL_TIME_ZONES;
use libc::{time_t, tm};
use std::ffi::c_int;
use std::ptr;

const SECONDS_A_DAY: i64 = 86_400;

fn must_avoid_libc() -> bool {
    with_current_scope(|scope| {
        scope.is_some_and(|scope| {
            let is_cheap = HAS_SMALL_TIME_ZONES && scope.allocator.context().is_on_host_thread();
            !is_cheap && !scope.state.has_added_libraries()
        })
    })
}

fn in_utc(time: time_t) -> Option<tm> {
    if !(datealgo::RD_SECONDS_MIN..=datealgo::RD_SECONDS_MAX).contains(&time) {
        return None;
    }
    let (days, hour, minute, second) = datealgo::secs_to_dhms(time);
    let (year, month, day) = datealgo::rd_to_date(days);
    Some(tm {
        tm_sec: second.into(),
        tm_min: minute.into(),
        tm_hour: hour.into(),
        tm_mday: day.into(),
        tm_mon: c_int::from(month) - 1,
        tm_year: year - 1900,
        tm_wday: (datealgo::rd_to_weekday(days) % 7).into(),
        tm_yday: days - datealgo::date_to_rd((year, 1, 1)),
        tm_isdst: 0,
        tm_gmtoff: 0,
        tm_zone: c"UTC".as_ptr(),
    })
}

/// Fields may lie outside their ranges.
fn from_utc(date: &tm) -> Option<time_t> {
    let year = date.tm_year.checked_add(1900 + date.tm_mon.div_euclid(12))?;
    if !(datealgo::YEAR_MIN..=datealgo::YEAR_MAX).contains(&year) {
        return None;
    }
    let first_of_month = datealgo::date_to_rd((year, date.tm_mon.rem_euclid(12) as u8 + 1, 1));
    let [days, hours, minutes, seconds] =
        [date.tm_mday, date.tm_hour, date.tm_min, date.tm_sec].map(i64::from);
    Some((i64::from(first_of_month) + days - 1) * SECONDS_A_DAY + hours * 3600 + minutes * 60 + seconds)
}

/// # Safety
/// `date` is writable.
unsafe fn convert(
    time: &time_t,
    date: *mut tm,
    of_libc: unsafe extern "C" fn(*const time_t, *mut tm) -> *mut tm,
) -> *mut tm {
    if !must_avoid_libc() {
        // SAFETY: there is room for the date.
        return unsafe { of_libc(time, date) };
    }
    let Some(converted) = in_utc(*time) else { return ptr::null_mut() };
    // SAFETY: there is room for the date.
    unsafe { date.write(converted) };
    date
}

pub unsafe extern "C" fn gmtime_r(time: &time_t, date: *mut tm) -> *mut tm {
    // SAFETY: the library gives room for the date.
    unsafe { convert(time, date, libc::gmtime_r) }
}

pub unsafe extern "C" fn localtime_r(time: &time_t, date: *mut tm) -> *mut tm {
    // SAFETY: the library gives room for the date.
    unsafe { convert(time, date, libc::localtime_r) }
}

pub extern "C" fn mktime(date: &mut tm) -> time_t {
    if !must_avoid_libc() {
        // SAFETY: it is a date.
        return unsafe { libc::mktime(date) };
    }
    let Some((time, normalized)) = from_utc(date).and_then(|time| Some((time, in_utc(time)?))) else {
        return -1;
    };
    *date = normalized;
    time
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn fields(date: tm) -> [c_int; 8] {
        [
            date.tm_year,
            date.tm_mon,
            date.tm_mday,
            date.tm_hour,
            date.tm_min,
            date.tm_sec,
            date.tm_wday,
            date.tm_yday,
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn utc_is_libcs(time in -(1i64 << 40)..1 << 40, months in -99..99, seconds in -999_999..999_999) {
            let mut date = in_utc(time).unwrap();
            date.tm_mon += months;
            date.tm_sec += seconds;
            let ours = from_utc(&date).unwrap();
            // SAFETY: it is a date.
            prop_assert_eq!(ours, unsafe { libc::timegm(&mut date) });
            prop_assert_eq!(fields(in_utc(ours).unwrap()), fields(date));
        }
    }
}
