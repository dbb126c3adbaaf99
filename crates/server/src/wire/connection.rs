//! The connection properties and the session of a query or load job.

use std::collections::HashMap;

use collet_types::{Error, Result};
use collet_warehouse::{JobOptions, SessionRequest, query_labels};
use serde::Deserialize;
use serde_json::Value;

use super::read;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Message {
    create_session: bool,
    connection_properties: Vec<Property>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Property {
    key: String,
    value: String,
}

pub struct Connection {
    pub session: Option<SessionRequest>,
    pub time_zone: Option<String>,
    pub dataset_project: Option<String>,
    query_label: Option<String>,
}

impl Connection {
    /// BigQuery documents that it ignores the properties that it does not know.
    pub fn parse(configuration: &Value) -> Result<Self> {
        let message: Message = read(configuration)?;
        let mut properties = HashMap::new();
        for Property { key, value } in message.connection_properties {
            if properties.insert(key.clone(), value).is_some() {
                return Err(Error::invalid(format!("Duplicate connection property: {key}")));
            }
        }
        if properties.contains_key("service_account") {
            return Err(Error::not_implemented("the connection property service_account"));
        }
        let session = match (properties.remove("session_id"), message.create_session) {
            (Some(_), true) => {
                return Err(Error::invalid("A job cannot both create a session and name one"));
            }
            (Some(id), false) => Some(SessionRequest::Continue(id)),
            (None, create) => create.then_some(SessionRequest::Create),
        };
        Ok(Self {
            session,
            time_zone: properties.remove("time_zone"),
            dataset_project: properties.remove("dataset_project_id"),
            query_label: properties.remove("query_label"),
        })
    }

    pub fn label(&self, job: &mut JobOptions) {
        job.labels.extend(query_labels(self.query_label.as_deref().unwrap_or_default()));
    }
}
