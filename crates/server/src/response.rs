//! JSON replies.

use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use serde_json::Value;

use crate::wire::without_nulls;

/// The text of a JSON object.
pub struct Json(pub Vec<u8>);

impl From<Value> for Json {
    /// Fields that are null are left out, as Google's APIs leave them.
    fn from(value: Value) -> Self {
        Self(without_nulls(value).to_string().into_bytes())
    }
}

impl IntoResponse for Json {
    fn into_response(self) -> Response {
        ([(CONTENT_TYPE, "application/json; charset=UTF-8")], self.0).into_response()
    }
}
