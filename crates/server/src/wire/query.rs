//! The configuration of a query job.

use std::collections::HashSet;
use std::time::Duration;

use collet_types::{Error, Result, TimeZone};
use collet_warehouse::{
    CacheUse, JobOptions, QueryRequest, SessionRequest, WriteDisposition, query_labels,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::destination::read_destination;
use super::legacy;
use super::parameter::QueryParameter;
use super::reference::Reference;
use super::{Count, choose, pick, read, refuse_unbuilt, required};

const UNBUILT: [&str; 4] =
    ["continuous", "systemVariables", "tableDefinitions", "userDefinedFunctionResources"];

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Configuration {
    query: Option<String>,
    default_dataset: Option<Reference>,
    use_legacy_sql: bool,
    create_session: bool,
    priority: Option<String>,
    parameter_mode: Option<String>,
    query_parameters: Vec<QueryParameter>,
    connection_properties: Vec<ConnectionProperty>,
    maximum_bytes_billed: Option<Count>,
    use_query_cache: Option<bool>,
    script_options: ScriptOptions,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ScriptOptions {
    statement_timeout_ms: Option<Count>,
    statement_byte_budget: Option<Count>,
    key_result_statement: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct ConnectionProperty {
    key: String,
    value: String,
}

/// The Job that a request of `jobs.query` stands for.
pub fn as_job(request: &Value) -> Value {
    let mut configuration = pick(request, &["dryRun", "jobTimeoutMs", "labels", "reservation"]);
    let query = [
        "connectionProperties",
        "continuous",
        "createSession",
        "defaultDataset",
        "destinationEncryptionConfiguration",
        "maximumBytesBilled",
        "parameterMode",
        "query",
        "queryParameters",
        "useLegacySql",
        "useQueryCache",
    ];
    configuration.insert("query".into(), pick(request, &query).into());
    json!({ "jobReference": pick(request, &["location"]), "configuration": configuration })
}

/// Reads `configuration.query` of a job. A `query_label` joins the job's labels.
pub fn parse(job: &mut JobOptions) -> Result<QueryRequest> {
    let message = &job.configuration["query"];
    refuse_unbuilt(message, "query", &UNBUILT)?;
    let configuration: Configuration = read(message)?;
    choose("priority", configuration.priority.as_deref(), &[("INTERACTIVE", ()), ("BATCH", ())])?;
    let sql = configuration.query.filter(|sql| !sql.is_empty());
    let sql = required(sql, "query")?;
    let mut request = QueryRequest::new(if configuration.use_legacy_sql {
        legacy::translate(&sql)?
    } else {
        sql
    });
    request.destination = read_destination(message, &job.project, WriteDisposition::Empty)?;
    request.cache = match configuration.use_query_cache {
        Some(false) => CacheUse::Never,
        _ if message["createDisposition"] == "CREATE_NEVER" => CacheUse::Only,
        _ => CacheUse::IfPresent,
    };
    let limit = |limit: Option<Count>| limit.map(|limit| limit.0).filter(|limit| *limit > 0);
    request.maximum_bytes_billed = limit(configuration.maximum_bytes_billed);

    let (script, results) =
        (configuration.script_options, [("LAST", false), ("FIRST_SELECT", true)]);
    let first = choose("keyResultStatement", script.key_result_statement.as_deref(), &results)?;
    request.script.gives_first_select = first == Some(true);
    request.script.statement_timeout =
        limit(script.statement_timeout_ms).map(Duration::from_millis);
    request.script.statement_bytes_billed = limit(script.statement_byte_budget);

    let modes = [("NAMED", false), ("POSITIONAL", true)];
    let positional = choose("parameterMode", configuration.parameter_mode.as_deref(), &modes)?;
    for parameter in &configuration.query_parameters {
        let mut parameter = parameter.to_parameter()?;
        parameter.name.take_if(|_| positional == Some(true));
        request.parameters.push(parameter);
    }

    request.session = configuration.create_session.then_some(SessionRequest::Create);
    let mut seen = HashSet::new();
    for ConnectionProperty { key, value } in configuration.connection_properties {
        match key.as_str() {
            _ if !seen.insert(key.clone()) => {
                return Err(Error::invalid(format!("Duplicate connection property: {key}")));
            }
            "time_zone" => request.time_zone = Some((value.clone(), TimeZone::parse(&value)?)),
            "dataset_project_id" => request.dataset_project = Some(value),
            "query_label" => job.labels.extend(query_labels(&value)),
            "session_id" if configuration.create_session => {
                return Err(Error::invalid("A job cannot both create a session and name one"));
            }
            "session_id" => request.session = Some(SessionRequest::Continue(value)),
            "service_account" => {
                return Err(Error::not_implemented(format!("the connection property {key}")));
            }
            // BigQuery documents that it ignores the rest.
            _ => {}
        }
    }
    let project = request.dataset_project.as_ref().unwrap_or(&job.project);
    let default_dataset = configuration.default_dataset.filter(|name| name.dataset_id.is_some());
    request.default_dataset = default_dataset.map(|name| name.dataset(project)).transpose()?;
    Ok(request)
}
