//! Resource quantities, spelled as the API server gives them back, so that `0.5` does not look like drift.

use std::fmt;

/// Each is 1000 times the one before.
const DECIMAL: [&str; 8] = ["m", "", "k", "M", "G", "T", "P", "E"];
/// Each is 1024 times the one before.
const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

/// A quantity that is not negative, rounded up to a thousandth as the API server does.
#[derive(Clone, Copy)]
pub(crate) struct Amount {
    pub thousandths: u128,
    binary: bool,
}

impl Amount {
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.strip_prefix('+').unwrap_or(text);
        let (number, suffix) =
            text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: u128 = [whole, fraction].concat().parse().ok()?;

        let place = |suffixes: &[&str]| suffixes.iter().position(|known| *known == suffix).map(|place| place as u32);
        let (power_of_1024, power_of_ten) = match (place(&DECIMAL), place(&BINARY), suffix) {
            (Some(place), ..) => (0, 3 * i64::from(place) - 3),
            (_, Some(place), _) => (place, 0),
            (.., "u") => (0, -6),
            (.., "n") => (0, -9),
            _ => (0, suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?.into()),
        };
        let scaled = digits.checked_mul(1024_u128.pow(power_of_1024))?;
        let shift = power_of_ten + 3 - i64::try_from(fraction.len()).ok()?;
        let factor = 10_u128.checked_pow(shift.unsigned_abs().try_into().ok()?)?;
        let thousandths = if shift < 0 { scaled.div_ceil(factor) } else { scaled.checked_mul(factor)? };
        i64::try_from(thousandths / 1000).is_ok().then_some(Self { thousandths, binary: power_of_1024 > 0 })
    }

    pub fn is_whole(self) -> bool {
        self.thousandths.is_multiple_of(1000)
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut number, base, suffixes) = match self.thousandths {
            0 => return f.write_str("0"),
            amount if self.binary && amount.is_multiple_of(1024 * 1000) => (amount / 1000, 1024, &BINARY[..]),
            amount => (amount, 1000, &DECIMAL[..]),
        };
        let mut place = 0;
        while number.is_multiple_of(base) && place + 1 < suffixes.len() {
            number /= base;
            place += 1;
        }
        write!(f, "{number}{}", suffixes[place])
    }
}
