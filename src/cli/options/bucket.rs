//! A bucket's name as an option's value.

use crate::model::{Refusal, check_bucket_name};

pub fn bucket_name(text: &str) -> Result<String, Refusal> {
    check_bucket_name(text).map(|()| text.to_owned())
}
