//! The request and the reply of `tabledata.insertAll`. Rows stay the text that they came as.

use collet_types::{Error, Reason, Result};
use collet_warehouse::{InsertError, InsertRequest, InsertRow};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
struct Request<'a> {
    #[serde(borrow)]
    rows: Option<Vec<Row<'a>>>,
    #[serde(alias = "skip_invalid_rows")]
    skip_invalid_rows: Option<bool>,
    #[serde(alias = "ignore_unknown_values")]
    ignore_unknown_values: Option<bool>,
    #[serde(alias = "template_suffix")]
    template_suffix: Option<String>,
}

/// Other fields are refused: they would be columns that were meant to be inside `json`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a row")]
struct Row<'a> {
    #[serde(borrow, alias = "insert_id")]
    insert_id: Option<&'a RawValue>,
    #[serde(borrow)]
    json: Option<&'a RawValue>,
}

pub fn parse(body: &[u8]) -> Result<InsertRequest> {
    let read = || -> serde_json::Result<_> {
        let request: Request = serde_json::from_slice(body)?;
        let rows = request.rows.unwrap_or_default();
        Ok(InsertRequest {
            rows: rows.iter().map(Row::to_owned).collect::<serde_json::Result<_>>()?,
            skip_invalid_rows: request.skip_invalid_rows.unwrap_or(false),
            ignore_unknown_values: request.ignore_unknown_values.unwrap_or(false),
            template_suffix: request.template_suffix.filter(|suffix| !suffix.is_empty()),
        })
    };
    read().map_err(|why| {
        // The reader quotes what it did not expect, however long.
        let why: String = why.to_string().chars().take(500).collect();
        Error::new(Reason::BadRequest, format!("Invalid JSON payload received. {why}"))
    })
}

impl Row<'_> {
    fn to_owned(&self) -> serde_json::Result<InsertRow> {
        let id = match self.insert_id.map(RawValue::get) {
            // Python's client passes on whatever ids it is given.
            Some(number) if number.starts_with(|c: char| c == '-' || c.is_ascii_digit()) => {
                number.into()
            }
            Some(text) => serde_json::from_str(text)?,
            None => String::new(),
        };
        let json = self.json.map_or("{}", RawValue::get).into();
        Ok(InsertRow { id: Some(id).filter(|id| !id.is_empty()), json })
    }
}

pub fn render(errors: Vec<InsertError>) -> Value {
    let render = |InsertError { index, reason, location, message }| {
        let error =
            json!({ "reason": reason, "location": location, "debugInfo": "", "message": message });
        json!({ "index": index, "errors": [error] })
    };
    let errors = Some(errors.into_iter().map(render).collect::<Vec<_>>());
    json!({
        "kind": "bigquery#tableDataInsertAllResponse",
        "insertErrors": errors.filter(|errors| !errors.is_empty()),
    })
}
