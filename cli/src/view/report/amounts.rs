//! Numbers and times, rounded for reading.

use headroom_api::status::Money;
use headroom_model::{Amount, Bytes, Resource, Timestamp};

/// As in `250m`, `12.5 cores`, `512Mi` and `1.5Gi`.
pub(crate) fn rounded<A: Amount>(amount: A) -> String {
    let in_units = |unit: u64| {
        let count = amount.get() as f64 / unit as f64;
        let text = format!("{count:.*}", if count < 10.0 { 2 } else { usize::from(count < 100.0) });
        if text.contains('.') {
            text.trim_end_matches('0').trim_end_matches('.').into()
        } else {
            text
        }
    };
    match (A::RESOURCE, amount.get()) {
        (_, 0) => "0".into(),
        (Resource::Cpu, ..1000) => amount.to_string(),
        (Resource::Cpu, _) if in_units(1000) == "1" => "1 core".into(),
        (Resource::Cpu, _) => format!("{} cores", in_units(1000)),
        (Resource::Memory, bytes) if bytes < Bytes::gib(1).0 => {
            format!("{}Mi", bytes.div_ceil(1 << 20))
        }
        (Resource::Memory, bytes) if bytes < Bytes::gib(1024).0 => {
            format!("{}Gi", in_units(1 << 30))
        }
        (Resource::Memory, _) => format!("{}Ti", in_units(1 << 40)),
    }
}

/// As in `1,204.50`. Prices are in no currency.
pub(crate) fn money(Money { cents }: Money) -> String {
    let (sign, cents) = (if cents < 0 { "\u{2212}" } else { "" }, cents.unsigned_abs());
    format!("{sign}{}.{:02}", grouped(cents / 100), cents % 100)
}

pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count as u64), if count == 1 { "" } else { "s" })
}

pub(crate) fn grouped(number: u64) -> String {
    match number / 1000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", grouped(thousands), number % 1000),
    }
}

pub(crate) fn time(at: Timestamp) -> String {
    in_utc(at, "%b %-d, %H:%M")
}

/// The page may be read anywhere.
pub(crate) fn in_utc(at: Timestamp, format: &str) -> String {
    jiff::Timestamp::from(at).strftime(format).to_string()
}

#[cfg(test)]
mod tests {
    use headroom_model::Millicores;

    use super::*;

    #[test]
    fn amounts_keep_three_digits_and_the_zeros_that_count() {
        let cpu = [999, 1002, 1250, 20_000, 100_000].map(|cpu| rounded(Millicores(cpu)));
        assert_eq!(cpu, ["999m", "1 core", "1.25 cores", "20 cores", "100 cores"]);
        let memory = [1023, 1536, 3 << 20].map(|mib| rounded(Bytes::mib(mib)));
        assert_eq!(memory, ["1023Mi", "1.5Gi", "3Ti"]);
        assert_eq!(
            [100_200_305, -5].map(|cents| money(Money { cents })),
            ["1,002,003.05", "\u{2212}0.05"]
        );
    }
}
