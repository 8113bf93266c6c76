//! A bucket's name, or the path of a scope or a collection, as an option's value.

use crate::model::{KeyspacePath, Refusal, check_bucket_name};

pub fn bucket_name(text: &str) -> Result<String, Refusal> {
    check_bucket_name(text).map(|()| text.to_owned())
}

pub fn any_path(text: &str) -> Result<String, Refusal> {
    KeyspacePath::parse(text).map(|_| text.to_owned())
}

pub fn scope_path(text: &str) -> Result<String, Refusal> {
    (KeyspacePath::parse(text)?.check_is_scope()).map(|()| text.to_owned())
}

pub fn collection_path(text: &str) -> Result<String, Refusal> {
    (KeyspacePath::parse(text)?.check_is_collection()).map(|()| text.to_owned())
}
