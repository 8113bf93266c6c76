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
    let units = parse_size::Config::new().with_binary();
    let size = units.with_default_factor(bare_unit).parse_size(text.trim());
    size.ok()
        .filter(|size| (1..1 << 60).contains(size))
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
        assert_eq!(megabytes("8g"), Ok(8 << 30));
        assert_eq!(bytes("5m"), Ok(5 << 20));
        assert_eq!(bytes("2048"), Ok(2048));
        for text in ["", "0", "-1", "m", "2x", "1,5g", "inf", "nan", "1e30"] {
            assert!(megabytes(text).is_err(), "{text}");
        }
    }
}
