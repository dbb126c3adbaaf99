//! The schema that the objects of a JSON Lines file share.

use std::collections::HashMap;

use collet_types::{Field, FieldKind, Mode, Result, TableSchema, Type};

use super::folded;
use super::node::{Members, Node, next_object};
use crate::several::Guesses;
use crate::text::batches::{RowResult, Tolerance};
use crate::text::guess::Guess;
use crate::text::lines::Lines;
use crate::text::spans::{self, Span, WHOLE};
use crate::text::witness::Reports;
use crate::{Detected, Detection, Note, Source, Spelling, Survey, path_to};

/// BigQuery's limits, checked early here so that a file cannot exhaust the stack or memory.
const MAX_LEVELS: usize = 15;
const MAX_FIELDS: usize = 10_000;

pub fn survey(source: &Source) -> Result<Survey> {
    let spans = spans::cut(source, source.options.detection_threads, 0, None);
    let merge = |all: Findings, later| all.merge(later, source);
    Ok(spans::scan(spans, |span| Findings::of(source, span, u64::MAX), merge)?.conclude())
}

pub fn survey_start(source: &Source) -> Result<Survey> {
    Ok(Findings::of(source, WHOLE, source.options.sample_bytes)?.conclude())
}

/// A survey by the parts that read `spans`.
pub fn survey_along(source: &Source, spans: &[Span]) -> (Reports<Findings>, Detection) {
    let source = source.clone();
    Reports::expect(spans, move |findings: Vec<Findings>| {
        let merge = |all: Findings, later| all.merge(later, &source);
        Some(spans::merged(findings.into_iter().map(Some), merge)?.conclude())
    })
}

/// What a span of the file shows.
pub struct Findings {
    top: Record,
    scan: Scan,
    tolerance: Tolerance,
    /// How many lines hold no object.
    unreadable: u64,
    /// Whether an object did not fit those before it.
    has_conflict: bool,
}

impl Findings {
    pub fn new(source: &Source) -> Self {
        Self {
            top: Record::default(),
            scan: Scan { fields: 0, spelling: source.options.spelling.clone() },
            tolerance: Tolerance::new(source.options.max_bad_records),
            unreadable: 0,
            has_conflict: false,
        }
    }

    /// Of the span's rows, until they pass `most_bytes`.
    fn of(source: &Source, span: Span, most_bytes: u64) -> Result<Self> {
        let (mut lines, mut found, mut bytes) = (Lines::open(source, span)?, Self::new(source), 0);
        while bytes <= most_bytes
            && let Some(outcome) = next_object(&mut lines, |line, size, members| {
                bytes += size as u64;
                found.observe(line, &members)
            })?
        {
            outcome?;
        }
        Ok(found)
    }

    pub fn observe(&mut self, line: u64, members: &RowResult<Members>) -> Result<()> {
        match members {
            Ok(members) => self.top.observe(members, "", 0, &mut self.scan).or_else(|why| {
                self.has_conflict = true;
                self.tolerance.excuse(line, &why)
            }),
            Err(why) => {
                self.unreadable += 1;
                self.tolerance.excuse(line, why)
            }
        }
    }

    fn conclude(self) -> Survey {
        let mut notes = Vec::new();
        let detected = Detected { schema: TableSchema::new(self.top.fields(&mut notes)), notes };
        let mut guesses = Guesses::new();
        self.top.into_guesses(&mut guesses);
        Survey { detected, guesses, has_names: true }
    }

    /// `None` if only reading the two as one can tell which rows are bad.
    fn merge(mut self, later: Self, source: &Source) -> Option<Self> {
        self.top.merge(later.top, "", &mut self.scan)?;
        self.unreadable += later.unreadable;
        let is_clear = !self.has_conflict && !later.has_conflict;
        (is_clear && self.unreadable <= source.options.max_bad_records).then_some(self)
    }
}

struct Scan {
    /// How many have been found, at all levels.
    fields: usize,
    spelling: Spelling,
}

#[derive(Default)]
struct Record {
    /// In order of first appearance.
    members: Vec<Member>,
    by_folded_name: HashMap<String, usize>,
}

#[derive(Default)]
struct Member {
    name: String,
    path: String,
    /// Unknown while all values are null.
    repeated: Option<bool>,
    scalars: Guess,
    record: Option<Record>,
}

impl Record {
    fn observe(
        &mut self,
        object: &Members,
        path: &str,
        level: usize,
        scan: &mut Scan,
    ) -> RowResult<()> {
        if level > MAX_LEVELS {
            return Err(format!(
                "Field {path} is nested more than {MAX_LEVELS} levels deep. Give a schema in which it is JSON."
            ));
        }
        let mut next = 0;
        for &(ref name, raw) in &object.0 {
            let index = match self.members.get(next) {
                Some(member) if member.name == *name => next,
                _ => self.index_of(name, path, scan)?,
            };
            next = index + 1;
            self.members[index].observe(Node::of(raw)?, level, scan)?;
        }
        Ok(())
    }

    /// `None` if a field has another shape in each.
    fn merge(&mut self, later: Record, path: &str, scan: &mut Scan) -> Option<()> {
        for other in later.members {
            let index = self.index_of(&other.name, path, scan).ok()?;
            let own = &mut self.members[index];
            own.repeated = own.repeated.or(other.repeated);
            own.scalars.merge(other.scalars);
            if let Some(record) = other.record {
                own.record.get_or_insert_default().merge(record, &own.path, scan)?;
            }
            let is_mixed = own.record.is_some() && !own.scalars.is_empty();
            if is_mixed || other.repeated.is_some_and(|repeated| own.repeated != Some(repeated)) {
                return None;
            }
        }
        Some(())
    }

    fn index_of(&mut self, name: &str, parent: &str, scan: &mut Scan) -> RowResult<usize> {
        let folded = folded(name);
        if let Some(&index) = self.by_folded_name.get(&*folded) {
            return Ok(index);
        }
        let path = path_to(parent, name);
        scan.fields += 1;
        if scan.fields > MAX_FIELDS {
            return Err(format!("With {path} there are more than {MAX_FIELDS} fields."));
        }
        self.by_folded_name.insert(folded.into_owned(), self.members.len());
        self.members.push(Member { name: name.to_owned(), path, ..Member::default() });
        Ok(self.members.len() - 1)
    }

    fn into_guesses(self, guesses: &mut Guesses) {
        for member in self.members {
            guesses.insert(member.path.to_lowercase(), member.scalars);
            member.record.unwrap_or_default().into_guesses(guesses);
        }
    }

    fn fields(&self, notes: &mut Vec<Note>) -> Vec<Field> {
        self.members.iter().map(|member| member.field(notes)).collect()
    }
}

impl Member {
    fn observe(&mut self, node: Node, level: usize, scan: &mut Scan) -> RowResult<()> {
        if matches!(node, Node::Null) {
            return Ok(());
        }
        let is_array = matches!(node, Node::Array(_));
        if *self.repeated.get_or_insert(is_array) != is_array {
            return Err(self.conflict("an array in some rows and not in others"));
        }
        match node {
            Node::Array(elements) => elements
                .into_iter()
                .try_for_each(|element| self.observe_element(Node::of(element)?, level, scan)),
            node => self.observe_element(node, level, scan),
        }
    }

    fn observe_element(&mut self, node: Node, level: usize, scan: &mut Scan) -> RowResult<()> {
        match node {
            Node::Null => {}
            Node::Array(_) => return Err(self.conflict("an array of arrays")),
            Node::Bare(text) if self.record.is_none() => self.scalars.observe(text, &scan.spelling),
            Node::String(text) if self.record.is_none() => {
                self.scalars.observe(&text, &scan.spelling)
            }
            Node::Object(members) if self.scalars.is_empty() => {
                self.record.get_or_insert_default().observe(
                    &members,
                    &self.path,
                    level + 1,
                    scan,
                )?;
            }
            _ => return Err(self.conflict("an object in some rows and not in others")),
        }
        Ok(())
    }

    fn conflict(&self, what: &str) -> String {
        format!("Field {} is {what}. Give a schema in which it is JSON.", self.path)
    }

    fn field(&self, notes: &mut Vec<Note>) -> Field {
        notes.extend(self.scalars.note(&self.path));
        let mut field = Field::new(&self.name, &self.scalars.ty());
        if let Some(record) = &self.record {
            // No RECORD may be empty.
            field.kind = if record.members.is_empty() {
                FieldKind::Scalar(Type::Json)
            } else {
                FieldKind::Record(record.fields(notes))
            };
        }
        if self.repeated == Some(true) {
            field.mode = Mode::Repeated;
        }
        field
    }
}
