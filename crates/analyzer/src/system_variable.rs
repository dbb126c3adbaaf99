//! The values of `@@` names.

use collet_plan::Expr;
use collet_syntax::ast;
use collet_types::{Result, StructField, Timestamp, Type, Value};

use crate::analyzer::Analyzer;
use crate::error::bail;

/// `None` reads as NULL.
#[derive(Clone, Debug, Default)]
pub struct SystemVariables {
    pub current_job_id: Option<String>,
    pub dataset_project_id: Option<String>,
    pub last_job_id: Option<String>,
    pub location: Option<String>,
    pub project_id: Option<String>,
    pub query_label: Option<String>,
    pub reservation: Option<String>,
    pub row_count: Option<u64>,
    pub session_id: Option<String>,
    /// As it was written. `None` is UTC.
    pub time_zone: Option<String>,
    pub script: Option<ScriptProgress>,
    /// The error that the innermost handler is handling.
    pub error: Option<CaughtError>,
}

#[derive(Clone, Debug, Default)]
pub struct ScriptProgress {
    pub job_id: String,
    pub creation_time: Timestamp,
    pub bytes_billed: u64,
    pub bytes_processed: u64,
    pub child_jobs: u64,
    pub slot_ms: u64,
}

#[derive(Clone, Debug)]
pub struct CaughtError {
    pub message: Option<String>,
    pub statement_text: String,
    /// The line, column and procedure of each frame, innermost first.
    pub stack: Vec<(usize, usize, Option<String>)>,
}

fn text(text: Option<&String>) -> Expr {
    Expr::literal(text.cloned().map_or(Value::Null, Value::String), Type::STRING)
}

fn count(count: Option<u64>) -> Expr {
    Expr::literal(count.map_or(Value::Null, |count| Value::Int64(count as i64)), Type::Int64)
}

impl CaughtError {
    fn field(&self, name: &str) -> Option<Expr> {
        Some(match name {
            "message" => text(self.message.as_ref()),
            "statement_text" => Expr::string(&self.statement_text),
            "formatted_stack_trace" => {
                let frames = self.stack.iter().map(|(line, column, procedure)| {
                    format!("At {}[{line}:{column}]\n", procedure.as_deref().unwrap_or_default())
                });
                Expr::string(frames.collect::<String>().trim_end())
            }
            "stack_trace" => {
                let frames = self.stack.iter().map(|(line, column, procedure)| {
                    let [line, column] = [line, column].map(|number| Value::Int64(*number as i64));
                    let location = procedure.clone().map_or(Value::Null, Value::String);
                    Value::Struct(vec![line, column, Value::Null, location])
                });
                let frame = Type::structure([
                    StructField::new("line", Type::Int64),
                    StructField::new("column", Type::Int64),
                    StructField::new("filename", Type::STRING),
                    StructField::new("location", Type::STRING),
                ]);
                Expr::literal(Value::Array(frames.collect()), Type::array(frame))
            }
            _ => return None,
        })
    }
}

impl Analyzer<'_> {
    pub fn system_variable(&self, path: &ast::Path) -> Result<Expr> {
        let name = path.to_string().to_lowercase();
        let is_stored = !self.views.is_empty();
        if is_stored && !matches!(name.as_str(), "session_id" | "location") {
            bail!(path.span, "@@{path} cannot be used in the body of a view or a stored function");
        }
        if is_stored {
            // What one session stores of such a body would be wrong in the next.
            self.catalog.note_changing_value();
        }
        match self.system_value(&name) {
            Some(value) => Ok(value),
            None => bail!(path.span, "Unrecognized system variable: @@{path}"),
        }
    }

    fn system_value(&self, name: &str) -> Option<Expr> {
        let system = &self.options.system;
        let script = system.script.as_ref();
        Some(match name {
            "current_job_id" => text(system.current_job_id.as_ref()),
            "dataset_id" => text(self.options.default_dataset.as_ref().map(|name| &name.dataset)),
            "dataset_project_id" => text(system.dataset_project_id.as_ref()),
            "last_job_id" => text(system.last_job_id.as_ref()),
            "location" => text(system.location.as_ref()),
            "project_id" => text(system.project_id.as_ref()),
            "query_label" => text(system.query_label.as_ref()),
            "reservation" => text(system.reservation.as_ref()),
            "row_count" => count(system.row_count),
            "session_id" => text(system.session_id.as_ref()),
            "time_zone" => Expr::string(system.time_zone.as_deref().unwrap_or("UTC")),
            "script.bytes_billed" => count(script.map(|script| script.bytes_billed)),
            "script.bytes_processed" => count(script.map(|script| script.bytes_processed)),
            "script.creation_time" => {
                let time = script.map(|script| Value::Timestamp(script.creation_time));
                Expr::literal(time.unwrap_or(Value::Null), Type::Timestamp)
            }
            "script.job_id" => text(script.map(|script| &script.job_id)),
            "script.num_child_jobs" => count(script.map(|script| script.child_jobs)),
            "script.slot_ms" => count(script.map(|script| script.slot_ms)),
            _ => system.error.as_ref()?.field(name.strip_prefix("error.")?)?,
        })
    }
}
