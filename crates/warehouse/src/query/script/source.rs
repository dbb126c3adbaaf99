//! The text of a script or a procedure, and places in it.

use collet_syntax::Span;
use collet_types::{RoutineName, line_and_column};

use crate::StackFrame;

pub(super) struct Source {
    pub text: String,
    /// Whether `EXECUTE IMMEDIATE` runs it.
    pub is_dynamic: bool,
    procedure: Option<String>,
    line_starts: Vec<usize>,
}

/// `project.dataset.name`
pub(super) fn procedure_id(RoutineName { project, dataset, table }: &RoutineName) -> String {
    format!("{project}.{dataset}.{table}")
}

impl Source {
    pub fn new(text: &str, procedure: Option<&RoutineName>) -> Self {
        let breaks = text.match_indices(['\n', '\r']).map(|(at, _)| at);
        let ends = breaks.filter(|at| !text[*at..].starts_with("\r\n")).map(|at| at + 1);
        let line_starts = std::iter::once(0).chain(ends).collect();
        let procedure = procedure.map(procedure_id);
        Self { text: text.into(), is_dynamic: false, procedure, line_starts }
    }

    pub fn dynamic(text: &str) -> Self {
        Self { is_dynamic: true, ..Self::new(text, None) }
    }

    /// Its line and column, as errors count them.
    fn position(&self, offset: u32) -> (usize, usize) {
        let line = self.line_starts.partition_point(|start| *start <= offset as usize);
        let before = self.text.get(self.line_starts[line - 1]..offset as usize).unwrap_or_default();
        (line, line_and_column(before).1)
    }

    /// As a message ends: `[2:3]`, or `[p.d.name:2:3]` in a procedure.
    pub fn place(&self, offset: u32) -> String {
        let (line, column) = self.position(offset);
        match &self.procedure {
            Some(procedure) => format!("[{procedure}:{line}:{column}]"),
            None => format!("[{line}:{column}]"),
        }
    }

    pub fn frame(&self, span: Span) -> StackFrame {
        StackFrame {
            start: self.position(span.start),
            end: self.position(span.end),
            procedure: self.procedure.clone(),
            text: span.text(&self.text).into(),
        }
    }
}
