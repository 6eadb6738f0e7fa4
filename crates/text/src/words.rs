//! Numbers in readable units, counts and lists.

/// Three significant digits, for a number from 1 to 1000.
pub fn digits(value: f64) -> String {
    match value.abs() {
        0.0 => "0".into(),
        99.95.. => format!("{value:.0}"),
        9.995.. => format!("{value:.1}"),
        0.1.. => format!("{value:.2}"),
        _ => format!("{value:.3}"),
    }
}

/// `value` in the first of `units` that brings it under 1000. Each unit is `step` times the last.
fn scaled(mut value: f64, step: f64, units: &[&str]) -> String {
    for unit in units {
        if value < 999.5 {
            return format!("{} {unit}", digits(value));
        }
        value /= step;
    }
    format!("{:.2e} {}", value * step, units[units.len() - 1])
}

/// `12.3 ms`, `2.00 h`.
pub fn seconds(time_s: f64) -> String {
    const HOUR_S: f64 = 3600.0;
    const DAY_S: f64 = 24.0 * HOUR_S;
    match time_s {
        DAY_S.. => scaled(time_s / DAY_S, 365.25, &["days", "years"]),
        HOUR_S.. => scaled(time_s / HOUR_S, 1.0, &["h"]),
        999.5.. => scaled(time_s / 60.0, 1.0, &["min"]),
        _ => scaled(time_s * 1e9, 1e3, &["ns", "µs", "ms", "s"]),
    }
}

/// `150 W`.
pub fn watts(power_w: f64) -> String {
    format!("{} W", digits(power_w))
}

/// `4.20 mJ`.
pub fn joules(energy_j: f64) -> String {
    scaled(energy_j * 1e9, 1e3, &["nJ", "µJ", "mJ", "J", "kJ", "MJ"])
}

/// `3.00 MiB`.
pub fn bytes(bytes: f64) -> String {
    match bytes {
        ..999.5 => format!("{bytes:.0} B"),
        _ => scaled(bytes / 1024.0, 1024.0, &["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"]),
    }
}

/// `value` with a decimal prefix on its unit, as in `92.1 GFLOP/s`.
pub fn prefixed(value: f64, unit: &str) -> String {
    match value {
        ..999.5 if value.fract() == 0.0 => format!("{value} {unit}"),
        _ => scaled(value, 1e3, &["", "k", "M", "G", "T", "P", "E"]) + unit,
    }
}

/// A fraction as `+12.5%`.
pub fn signed(fraction: f64) -> String {
    format!("{:+.1}%", 100.0 * fraction)
}

/// A fraction as `12.5%`.
pub fn percent(fraction: f64) -> String {
    format!("{:.1}%", 100.0 * fraction)
}

/// `2048`, `196,608`.
pub fn grouped(count: i64) -> String {
    fn groups(count: i64) -> String {
        match count {
            ..1000 => count.to_string(),
            _ => format!("{},{:03}", groups(count / 1000), count % 1000),
        }
    }
    if count < 10_000 { count.to_string() } else { groups(count) }
}

/// `1 thread`, `2 threads`.
pub fn count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// `A, B and C`.
pub fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    match items.split_last() {
        None => "none".into(),
        Some((only, [])) => only.clone(),
        Some((last, others)) => format!("{} and {last}", others.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_three_digits_across_each_step() {
        let times = [0.0, 4.2e-9, 999.7e-6, 0.012345, 99.96, 1800.0, 7200.0, 1e12].map(seconds);
        let wanted = [
            "0 ns",
            "4.20 ns",
            "1.00 ms",
            "12.3 ms",
            "100 s",
            "30.0 min",
            "2.00 h",
            "3.17e4 years",
        ];
        assert_eq!(times, wanted);
        assert_eq!([12.0, 1000.0, 3145728.0].map(bytes), ["12 B", "0.98 KiB", "3.00 MiB"]);
        assert_eq!(prefixed(92.14e9, "FLOP/s"), "92.1 GFLOP/s");
        assert_eq!(prefixed(16.0, "FLOP"), "16 FLOP");
    }
}
