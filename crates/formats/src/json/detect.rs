//! The schema that the objects of a JSON Lines file share.

use std::collections::HashMap;

use collet_types::{Field, FieldKind, Mode, Result, TableSchema, Type};

use super::node::{Members, Node, next_object};
use crate::text::batches::{RowResult, Tolerance};
use crate::text::guess::Guess;
use crate::text::lines::Lines;
use crate::{Detected, Source, Spelling, path_to};

/// BigQuery's limits, checked early here so that a file cannot exhaust the stack or memory.
const MAX_LEVELS: usize = 15;
const MAX_FIELDS: usize = 10_000;

pub fn detect(source: &Source) -> Result<Detected> {
    let mut lines = Lines::open(source)?;
    let mut tolerance = Tolerance::new(source.options.max_bad_records);
    let mut top = Record::default();
    let mut scan = Scan { fields: 0, spelling: &source.options.spelling };
    while let Some(outcome) = next_object(&mut lines, |line, _, members| {
        let seen = members.and_then(|members| top.observe(members, "", 0, &mut scan));
        seen.or_else(|why| tolerance.excuse(line, &why))
    })? {
        outcome?;
    }
    let mut notes = Vec::new();
    Ok(Detected { schema: TableSchema::new(top.fields(&mut notes)), notes })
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
        for (place, (name, raw)) in object.0.into_iter().enumerate() {
            let index = match self.members.get(place) {
                Some(member) if member.name == name => place,
                _ => self.index_of(&name, path, scan)?,
            };
            self.members[index].observe(Node::of(raw)?, level, scan)?;
        }
        Ok(())
    }

    fn index_of(&mut self, name: &str, parent: &str, scan: &mut Scan) -> RowResult<usize> {
        let folded = name.to_lowercase();
        if let Some(&index) = self.by_folded_name.get(&folded) {
            return Ok(index);
        }
        let path = path_to(parent, name);
        scan.fields += 1;
        if scan.fields > MAX_FIELDS {
            return Err(format!("With {path} there are more than {MAX_FIELDS} fields."));
        }
        self.by_folded_name.insert(folded, self.members.len());
        self.members.push(Member { name: name.to_owned(), path, ..Member::default() });
        Ok(self.members.len() - 1)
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
