//! Sizes as people type them: `512`, `512m`, `2g`, `1.5 GiB`. Every unit is a power of 1024.

/// A bare number is in megabytes, as for memcached's `-m`.
pub fn megabytes(text: &str) -> Result<usize, String> {
    parse(text, 1 << 20)
}

/// A bare number is in bytes, as for memcached's `-I`.
pub fn bytes(text: &str) -> Result<usize, String> {
    parse(text, 1)
}

fn parse(text: &str, bare_unit: u64) -> Result<usize, String> {
    let text = text.trim().to_ascii_lowercase();
    let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let unit = match &text[number.len()..] {
        "" => Some(bare_unit),
        "b" => Some(1),
        "k" | "kb" | "ki" | "kib" => Some(1 << 10),
        "m" | "mb" | "mi" | "mib" => Some(1 << 20),
        "g" | "gb" | "gi" | "gib" => Some(1 << 30),
        "t" | "tb" | "ti" | "tib" => Some(1 << 40),
        _ => None,
    };
    let size = number.trim().parse().ok().zip(unit);
    size.map(|(number, unit): (f64, u64)| number * unit as f64)
        .filter(|size| (1.0..(1u64 << 60) as f64).contains(size))
        .map(|size| size as usize)
        .ok_or_else(|| "expected a size above zero, such as 512, 512m or 2g".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_sizes_as_typed() {
        for text in ["512", "512m", "512M", "512MB", "512 MiB", "0.5g", "524288k"] {
            assert_eq!(megabytes(text), Ok(512 << 20), "{text}");
        }
        assert_eq!(bytes("2048"), Ok(2048));
        for text in ["", "0", "-1", "m", "2x", "1,5g", "inf", "nan", "1e30"] {
            assert!(megabytes(text).is_err(), "{text}");
        }
    }
}
