//! Reading OpenTelemetry's logs.

mod message;
mod records;

pub use message::{Encoding, bytes_field, number_field};
pub use records::each_record;
