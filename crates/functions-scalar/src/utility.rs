//! `ERROR`, and the functions that take no argument.

use arrow::array::{ArrayRef, new_null_array};
use collet_functions::{Call, Context, Reader, builtin};
use collet_types::{Result, ValueError};

/// Gives no value, so the analyzer may give the call any type.
#[builtin("ERROR(STRING) -> INT64", raw)]
fn error(call: &Call<'_>) -> Result<ArrayRef> {
    if call.safe {
        return Ok(new_null_array(&call.return_type.arrow_type(), call.rows));
    }
    let mut message = Reader::<Option<&str>>::new(call, 0)?;
    Err(ValueError::new(message.get(0)?.unwrap_or("ERROR function called with NULL value")).into())
}

#[builtin("SESSION_USER() -> STRING", stable)]
fn session_user(context: &Context) -> &str {
    &context.user
}

#[builtin("GENERATE_UUID() -> STRING", volatile)]
fn generate_uuid(out: &mut String) {
    let id = uuid::Builder::from_random_bytes(rand::random()).into_uuid();
    out.push_str(id.hyphenated().encode_lower(&mut uuid::Uuid::encode_buffer()));
}

#[builtin("RAND() -> FLOAT64", volatile)]
fn random() -> f64 {
    rand::random()
}
