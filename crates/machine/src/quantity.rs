//! Numbers as people write them: `1_000_000`, `1e6`, `4Ki`, `32 KiB`, `2TB/s`, `3.2 GHz`.

/// The unit of a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Unit {
    /// A plain count.
    Count,
    /// A fraction of a whole. It may be written in per cent.
    Fraction,
    /// Bytes.
    Bytes,
    /// Bytes a second.
    BytesPerSecond,
    /// Floating-point operations a second.
    Flops,
    /// Cycles a second.
    Hertz,
    /// Seconds.
    Seconds,
    /// Cycles of a core's clock.
    Cycles,
    /// Instructions in a cycle.
    PerCycle,
    /// Watts.
    Watts,
    /// Joules.
    Joules,
}

/// Multiples, each 1000 times the one before, or 1024 times with an `i` after it.
const MULTIPLES: [&str; 6] = ["k", "M", "G", "T", "P", "E"];
/// Submultiples, with their powers of ten.
const SUBMULTIPLES: [(&str, i32); 6] =
    [("m", -3), ("µ", -6), ("μ", -6), ("u", -6), ("n", -9), ("p", -12)];

/// `digits · 10^tens · 2^twos`, exactly as it was written.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Number {
    digits: u128,
    tens: i32,
    twos: u32,
}

/// Reads a whole number that is not negative, such as `512`, `1_000_000`, `1e6`, `2.5M` or `4Ki`.
/// The error is a sentence that quotes the text.
pub fn parse_count(text: &str) -> Result<i64, String> {
    Unit::Count.parse(text)?.whole().map_err(|fault| format!("`{}` is {fault}", text.trim()))
}

/// Reads a count that may have a minus sign.
pub fn parse_integer(text: &str) -> Result<i64, String> {
    match text.strip_prefix('-') {
        Some(magnitude) => parse_count(magnitude).map(|count| -count),
        None => parse_count(text),
    }
}

/// Reads a number of bytes, such as `4096`, `2GB` or `16 GiB`.
pub fn parse_bytes(text: &str) -> Result<i64, String> {
    Unit::Bytes.parse(text)?.whole().map_err(|why| format!("`{text}` is {why}"))
}

/// Reads a time, such as `0.25`, `250ms`, `5 min` or `2h`.
pub fn parse_seconds(text: &str) -> Result<f64, String> {
    let long = [("min", 60.0), ("h", 3600.0)].into_iter();
    let mut long = long.filter_map(|(unit, scale)| Some((text.trim().strip_suffix(unit)?, scale)));
    let (number, scale) = long.next().unwrap_or((text, 1.0));
    Ok(Unit::Seconds.parse(number)?.real() * scale)
}

impl Number {
    pub(crate) fn real(self) -> f64 {
        let decimal: f64 = format!("{}e{}", self.digits, self.tens).parse().unwrap_or(f64::NAN);
        decimal * f64::from(self.twos).exp2()
    }

    pub(crate) fn whole(self) -> Result<i64, &'static str> {
        const LARGE: &str = "too large: the limit is 2^63 - 1";
        const PARTIAL: &str = "not a whole number";
        let digits = self.digits.checked_mul(1 << self.twos).ok_or(LARGE)?;
        let scale = 10u128.checked_pow(self.tens.unsigned_abs());
        let value = match scale {
            _ if digits == 0 => 0,
            _ if self.tens >= 0 => scale.and_then(|k| digits.checked_mul(k)).ok_or(LARGE)?,
            Some(scale) if digits % scale == 0 => digits / scale,
            _ => return Err(PARTIAL),
        };
        i64::try_from(value).map_err(|_| LARGE)
    }
}

impl Unit {
    /// Its spellings: the usual one, and then others from the longest to the shortest.
    fn symbols(self) -> &'static [&'static str] {
        match self {
            Unit::Count | Unit::Fraction => &[],
            Unit::Bytes => &["B", "bytes", "byte"],
            Unit::BytesPerSecond => &["B/s", "bytes/s", "B/sec"],
            Unit::Flops => &["FLOP/s", "FLOPS/s", "FLOPS"],
            Unit::Hertz => &["Hz"],
            Unit::Seconds => &["s", "seconds", "sec"],
            Unit::Cycles => &["cycles", "cycle"],
            Unit::PerCycle => &["per cycle", "/cycle"],
            Unit::Watts => &["W"],
            Unit::Joules => &["J"],
        }
    }

    fn example(self) -> &'static str {
        match self {
            Unit::Count => "512, 1_000_000, 1e6 or 4Ki",
            Unit::Fraction => "0.03 or 3%",
            Unit::Bytes => "64, 32KiB or 80GB",
            Unit::BytesPerSecond => "25GB/s or 2TB/s",
            Unit::Flops => "90GFLOP/s",
            Unit::Hertz => "3.2GHz",
            Unit::Seconds => "80ns or 1.5us",
            Unit::Cycles | Unit::PerCycle => "4",
            Unit::Watts => "150W",
            Unit::Joules => "20pJ or 1.5nJ",
        }
    }

    pub(crate) fn parse(self, text: &str) -> Result<Number, String> {
        let text = text.trim();
        let unreadable = || format!("`{text}` is not a value such as {}", self.example());
        if text.starts_with(['-', '−']) {
            return Err(format!("`{text}` is negative"));
        }
        let (mut number, suffix) = split_number(text).ok_or_else(unreadable)?;
        let suffix = suffix.trim_start();
        let (tens, twos) = self.scale(suffix).ok_or_else(unreadable)?;
        if let Some(doubt) = self.ambiguity(suffix) {
            return Err(format!("`{text}` is ambiguous: {doubt}"));
        }
        number.tens = number.tens.saturating_add(tens);
        number.twos = twos;
        Ok(number)
    }

    /// The powers of ten and of two that a suffix stands for.
    fn scale(self, suffix: &str) -> Option<(i32, u32)> {
        let without = |symbol: &&str| {
            let (prefix, rest) =
                suffix.split_at_checked(suffix.len().checked_sub(symbol.len())?)?;
            rest.eq_ignore_ascii_case(symbol).then_some(prefix)
        };
        self.symbols().iter().filter_map(without).chain([suffix]).find_map(|p| self.prefix(p))
    }

    fn prefix(self, prefix: &str) -> Option<(i32, u32)> {
        let small = SUBMULTIPLES.iter().find(|(name, _)| *name == prefix).map(|(_, n)| (*n, 0));
        match self {
            _ if prefix.is_empty() => return Some((0, 0)),
            Unit::Fraction => return (prefix == "%").then_some((-2, 0)),
            Unit::Cycles | Unit::PerCycle => return None,
            Unit::Seconds | Unit::Joules => return small,
            Unit::Watts if small.is_some() => return small,
            // A lone E is an exponent that lacks its digits.
            Unit::Count if prefix.eq_ignore_ascii_case("e") => return None,
            _ => {}
        }
        let letter = prefix.strip_suffix(['i', 'I']).unwrap_or(prefix);
        let power = MULTIPLES.iter().position(|name| name.eq_ignore_ascii_case(letter))? as u32 + 1;
        Some(if letter == prefix { (3 * power as i32, 0) } else { (0, 10 * power) })
    }

    fn ambiguity(self, suffix: &str) -> Option<String> {
        let letter = suffix.chars().next().filter(|c| "kmgtpe".contains(c.to_ascii_lowercase()))?;
        let upper = letter.to_ascii_uppercase();
        match (self, &suffix[1..]) {
            (Unit::Bytes, "") => Some(format!("write {upper}iB for 1024s or {upper}B for 1000s")),
            (Unit::BytesPerSecond, "b/s") if letter == upper => {
                Some(format!("that reads as bits, so write {upper}B/s for bytes"))
            }
            _ => None,
        }
    }

    /// A number with its unit, written so that reading it gives the same number.
    pub fn format(self, value: f64) -> String {
        let Some(symbol) = self.symbols().first() else { return value.to_string() };
        let thousands = if value > 0.0 { (value.log10() / 3.0).floor() as i32 } else { 0 };
        let thousands = match self {
            Unit::Bytes => return format_bytes(value as i64),
            Unit::Cycles | Unit::PerCycle => 0,
            Unit::Seconds => thousands.clamp(-3, 0),
            Unit::Joules => thousands.clamp(-4, 0),
            _ => thousands.clamp(0, MULTIPLES.len() as i32),
        };
        let prefix = match thousands {
            1.. => MULTIPLES[thousands as usize - 1],
            _ => SUBMULTIPLES.iter().find(|(_, n)| *n == 3 * thousands).map_or("", |row| row.0),
        };
        format!("{} {prefix}{symbol}", shift_point(value, -3 * thousands))
    }
}

/// The shortest decimal digits of `value`, with the point moved to the right. Dividing would round.
fn shift_point(value: f64, places: i32) -> String {
    let text = format!("{value:e}");
    let Some((mantissa, exponent)) = text.split_once('e') else { return text };
    let digits = mantissa.replace('.', "");
    let point = exponent.parse::<i32>().unwrap_or(0) + places + 1;
    match usize::try_from(point) {
        Ok(point) if point >= digits.len() => format!("{digits:0<point$}"),
        Ok(point @ 1..) => format!("{}.{}", &digits[..point], &digits[point..]),
        _ => format!("0.{}{digits}", "0".repeat(point.unsigned_abs() as usize)),
    }
}

/// In the largest multiple that divides them, binary if there is one.
pub(crate) fn format_bytes(bytes: i64) -> String {
    let largest = |base: i64| (1..=6).rev().find(|n| bytes != 0 && bytes % base.pow(*n) == 0);
    let letter = |power: u32| MULTIPLES[power as usize - 1];
    match (largest(1024), largest(1000)) {
        (binary, Some(n)) if binary < Some(n) => {
            format!("{} {}B", bytes / 1000i64.pow(n), letter(n))
        }
        (Some(n), _) => format!("{} {}iB", bytes >> (10 * n), letter(n).to_uppercase()),
        _ => format!("{bytes} B"),
    }
}

/// The decimal number at the start of `text`, and what follows it.
fn split_number(text: &str) -> Option<(Number, &str)> {
    let text = text.strip_prefix('+').unwrap_or(text);
    let end = text.find(|c: char| !c.is_ascii_digit() && c != '_' && c != '.');
    let (mantissa, rest) = text.split_at(end.unwrap_or(text.len()));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let tidy = |part: &str| part.is_empty() || part.split('_').all(|group| !group.is_empty());
    if !tidy(whole) || !tidy(fraction) || fraction.contains('.') {
        return None;
    }
    let fraction = fraction.replace('_', "");
    let mut digits = whole.replace('_', "") + &fraction;
    // More digits than u128 holds are more than any field can tell apart.
    let significant = digits.trim_start_matches('0').len();
    let dropped = significant.saturating_sub(u128::MAX.ilog10() as usize);
    digits.truncate(digits.len() - dropped);
    let (exponent, rest) = split_exponent(rest).unwrap_or((0, rest));
    let tens = exponent.saturating_add(dropped as i32).saturating_sub(fraction.len() as i32);
    Some((Number { digits: digits.parse().ok()?, tens, twos: 0 }, rest))
}

fn split_exponent(text: &str) -> Option<(i32, &str)> {
    let signed = text.strip_prefix(['e', 'E'])?;
    let unsigned = signed.strip_prefix(['+', '-']).unwrap_or(signed);
    let rest = unsigned.trim_start_matches(|c: char| c.is_ascii_digit());
    let digits = Some(&unsigned[..unsigned.len() - rest.len()]).filter(|d| !d.is_empty())?;
    let size = digits.parse().unwrap_or(i32::MAX);
    Some((if signed.starts_with('-') { -size } else { size }, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_are_read_as_people_type_them() {
        for (text, count) in [
            ("0", 0),
            (" 512 ", 512),
            ("1_000_000", 1_000_000),
            ("1e6", 1_000_000),
            ("1E+6", 1_000_000),
            ("2.5M", 2_500_000),
            ("4k", 4000),
            ("4Ki", 4096),
            ("1.5 ki", 1536),
            ("64.0", 64),
            ("9223372036854775807", i64::MAX),
            ("9007199254740993", (1 << 53) + 1),
        ] {
            assert_eq!(parse_count(text), Ok(count), "{text}");
        }
    }

    #[test]
    fn what_is_no_count_says_why() {
        for (text, why) in [
            ("", "such as"),
            (".", "such as"),
            ("1e", "such as"),
            ("1__0", "such as"),
            ("1,000", "such as"),
            ("1.2.3", "such as"),
            ("4KiB", "such as"),
            ("4é", "such as"),
            ("nan", "such as"),
            ("-3", "negative"),
            ("1.5", "whole"),
            ("1e-99999999999", "whole"),
            ("9223372036854775808", "too large"),
            ("8Ei", "too large"),
            ("1e99999999999", "too large"),
            (&"9".repeat(60), "too large"),
        ] {
            assert!(parse_count(text).is_err_and(|fault| fault.contains(why)), "{text}");
        }
    }

    #[test]
    fn units_scale_their_numbers() {
        for (unit, text, value) in [
            (Unit::Bytes, "32KiB", 32768.0),
            (Unit::Bytes, "3 mib", 3145728.0),
            (Unit::Bytes, "80GB", 80e9),
            (Unit::Bytes, "64 bytes", 64.0),
            (Unit::BytesPerSecond, "2TB/s", 2e12),
            (Unit::BytesPerSecond, "21.3 gb/s", 21.3e9),
            (Unit::Flops, "19.5 TFLOPS", 19.5e12),
            (Unit::Hertz, "2450MHz", 2.45e9),
            (Unit::Seconds, "1.5 µs", 1.5e-6),
            (Unit::Seconds, "80ns", 80e-9),
            (Unit::Fraction, "3%", 0.03),
            (Unit::Watts, "500mW", 0.5),
        ] {
            assert_eq!(unit.parse(text).map(Number::real), Ok(value), "{text}");
        }
        assert!(Unit::Bytes.parse("32K").is_err_and(|fault| fault.contains("KiB")));
        assert!(Unit::BytesPerSecond.parse("100Gb/s").is_err_and(|fault| fault.contains("bits")));
        assert!(Unit::Bytes.parse("3GHz").is_err());
    }

    #[test]
    fn what_is_printed_reads_back_exactly() {
        assert_eq!(Unit::BytesPerSecond.format(21.37e9), "21.37 GB/s");
        assert_eq!(Unit::Seconds.format(4.5e-7), "450 ns");
        assert_eq!(Unit::Bytes.format(80e9), "80 GB");
        assert_eq!(Unit::Bytes.format(524288.0), "512 KiB");
        for unit in [Unit::Hertz, Unit::Seconds, Unit::Cycles, Unit::Watts, Unit::Fraction] {
            for value in (-400..600).map(|n| 1.1f64.powi(n)).chain([0.0]) {
                assert_eq!(unit.parse(&unit.format(value)).map(Number::real), Ok(value));
            }
        }
    }
}
