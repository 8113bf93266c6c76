//! What a request asks to have done with its body.

use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;

use super::otlp::Encoding;
use crate::events::input::{Classifier, TypeSource};
use crate::node::http::events::parameters;
use crate::node::http::events::problem::Problem;

#[derive(Clone, Copy)]
pub enum Format {
    Json,
    MessagePack,
    Otlp(Encoding),
}

pub struct Order {
    pub bucket: String,
    pub classifier: Classifier,
    pub format: Format,
}

pub fn type_source(
    name: Option<String>,
    field: Option<String>,
    usual_field: &str,
) -> Result<TypeSource, Problem> {
    match (parameters::event_type(name)?, field) {
        (Some(_), Some(_)) => Err(Problem::bad_request("give type or type_field, not both")),
        (Some(event_type), None) => Ok(TypeSource::Fixed(event_type)),
        (None, field) => Ok(TypeSource::Field(field.unwrap_or(usual_field.into()))),
    }
}

/// In lower case, and without parameters such as a `charset`.
pub fn media_type(headers: &HeaderMap) -> String {
    let text = headers.get(CONTENT_TYPE).and_then(|it| it.to_str().ok());
    let name = text.and_then(|text| text.split(';').next());
    name.unwrap_or_default().trim().to_ascii_lowercase()
}
