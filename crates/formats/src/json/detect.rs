//! The schema that the objects of a JSON Lines file share.

use std::collections::HashMap;

use collet_types::{Field, FieldKind, Mode, Result, TableSchema, Type};

use super::folded;
use super::node::{Members, Node, next_object};
use crate::several::Guesses;
use crate::text::batches::{RowResult, Tolerance};
use crate::text::guess::Guess;
use crate::text::lines::Lines;
use crate::text::spans::{self, Span};
use crate::{Detected, Source, Spelling, Survey, path_to};

/// BigQuery's limits, checked early here so that a file cannot exhaust the stack or memory.
const MAX_LEVELS: usize = 15;
const MAX_FIELDS: usize = 10_000;

pub fn survey(source: &Source) -> Result<Survey> {
    let spans = spans::cut(source, source.options.detection_threads, 0, None);
    let merge = |all: Findings, later| all.merge(later, source);
    let top = spans::scan(spans, |span| Findings::of(source, span), merge)?.top;
    let mut notes = Vec::new();
    let detected = Detected { schema: TableSchema::new(top.fields(&mut notes)), notes };
    let mut guesses = Guesses::new();
    top.into_guesses(&mut guesses);
    Ok(Survey { detected, guesses, has_names: true })
}

/// What a span of the file shows.
#[derive(Default)]
struct Findings {
    top: Record,
    fields: usize,
    /// How many lines hold no object.
    unreadable: u64,
    /// Whether an object did not fit those before it.
    has_conflict: bool,
}

impl Findings {
    fn of(source: &Source, span: Span) -> Result<Self> {
        let mut lines = Lines::open(source, span)?;
        let mut tolerance = Tolerance::new(source.options.max_bad_records);
        let mut found = Self::default();
        let mut scan = Scan { fields: 0, spelling: &source.options.spelling };
        while let Some(outcome) = next_object(&mut lines, |line, _, members| {
            found.unreadable += u64::from(members.is_err());
            let seen = members.and_then(|members| {
                let seen = found.top.observe(members, "", 0, &mut scan);
                seen.inspect_err(|_| found.has_conflict = true)
            });
            seen.or_else(|why| tolerance.excuse(line, &why))
        })? {
            outcome?;
        }
        Ok(Self { fields: scan.fields, ..found })
    }

    /// `None` if only reading the two as one can tell which rows are bad.
    fn merge(mut self, later: Self, source: &Source) -> Option<Self> {
        let mut scan = Scan { fields: self.fields, spelling: &source.options.spelling };
        self.top.merge(later.top, "", &mut scan)?;
        self.fields = scan.fields;
        self.unreadable += later.unreadable;
        let is_clear = !self.has_conflict && !later.has_conflict;
        (is_clear && self.unreadable <= source.options.max_bad_records).then_some(self)
    }
}

struct Scan<'a> {
    /// How many have been found, at all levels.
    fields: usize,
    spelling: &'a Spelling,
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
        object: Members,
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
        for (name, raw) in object.0 {
            let index = match self.members.get(next) {
                Some(member) if member.name == name => next,
                _ => self.index_of(&name, path, scan)?,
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

    fn fields(&self, notes: &mut Vec<String>) -> Vec<Field> {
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
            Node::Bare(text) if self.record.is_none() => self.scalars.observe(text, scan.spelling),
            Node::String(text) if self.record.is_none() => {
                self.scalars.observe(&text, scan.spelling)
            }
            Node::Object(members) if self.scalars.is_empty() => {
                self.record.get_or_insert_default().observe(
                    members,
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

    fn field(&self, notes: &mut Vec<String>) -> Field {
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
