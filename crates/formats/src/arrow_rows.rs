//! Arrow rows as the Storage Write API takes them: a schema and a batch, each one IPC message.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, FieldRef, Fields, SchemaRef};
use arrow::ipc::convert::fb_to_schema;
use arrow::ipc::reader::read_record_batch;
use arrow::ipc::{self, Message, root_as_message};
use collet_types::{Error, Field, FieldKind, Mode, Result, TableSchema, Type};

use crate::protobuf::{
    EXTRA_FIELDS, MAX_APPENDED_VALUES, MAX_ROW_ERRORS, RowErrors, too_many_values,
};
use crate::{BatchConverter, path_to, position_of};

const CONTINUATION: [u8; 4] = [0xFF; 4];
const END_OF_STREAM: [u8; 8] = [0xFF, 0xFF, 0xFF, 0xFF, 0, 0, 0, 0];
const MAX_UNCOMPRESSED_BYTES: u64 = 256 << 20;

/// The form of a writer's Arrow rows.
pub struct ArrowSchema(SchemaRef);

impl ArrowSchema {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let schema = split_message(bytes)?.0.header_as_schema();
        let schema = schema.ok_or_else(|| invalid("the schema is another kind of message"))?;
        Ok(Self(Arc::new(guarded(|| fb_to_schema(schema))?)))
    }

    pub fn columns(&self) -> impl Iterator<Item = &str> {
        self.0.fields().iter().map(|field| field.name().as_str())
    }

    /// Reads one batch as rows of `table`, with NULL in the columns that it lacks.
    pub fn decode(
        &self,
        bytes: &[u8],
        table: &TableSchema,
    ) -> Result<Result<RecordBatch, RowErrors>> {
        let fields = as_taken(self.0.fields(), &table.fields, "")?;
        // A required column that is left out may yet get its default.
        let mut table = table.clone();
        for field in table.fields.iter_mut().filter(|field| field.mode == Mode::Required) {
            if field.default.is_some() {
                field.mode = Mode::Nullable;
            }
        }
        let converter = BatchConverter::new(&fields, &table, false)?;
        let batch = self.read(bytes, table.fields.len())?;
        let convert = |rows: &RecordBatch| {
            let columns = fields.iter().zip(rows.columns());
            let columns = columns.map(|(field, column)| cast(column, field.data_type()));
            converter.convert_columns(&columns.collect::<Result<Vec<_>, _>>()?, rows.num_rows())
        };
        Ok(convert(&batch).map_err(|_| {
            let mut errors = Vec::new();
            find_faults(&batch, 0, &convert, &mut errors);
            errors
        }))
    }

    fn read(&self, bytes: &[u8], table_columns: usize) -> Result<RecordBatch> {
        let (message, rest) = split_message(bytes)?;
        let header = message.header_as_record_batch();
        let header = header.ok_or_else(|| invalid("the rows are not a record batch"))?;
        let body = match rest.split_at_checked(message.bodyLength() as usize) {
            Some((body, after)) if after.is_empty() || after == END_OF_STREAM => body,
            _ => return Err(invalid("the rows are not exactly one record batch")),
        };
        check_size(header, body, table_columns)?;
        let (body, schema) = (Buffer::from(body), self.0.clone());
        let read =
            || read_record_batch(&body, header, schema, &HashMap::new(), None, &message.version());
        guarded(read)?.map_err(invalid)
    }
}

/// Halves the rows until each that `check` refuses stands alone. `first` is the index of the first.
pub fn find_faults(
    rows: &RecordBatch,
    first: usize,
    check: &impl Fn(&RecordBatch) -> Result<RecordBatch>,
    errors: &mut RowErrors,
) {
    if errors.len() >= MAX_ROW_ERRORS {
        return;
    }
    let (count, half) = (rows.num_rows(), rows.num_rows() / 2);
    match check(rows) {
        Ok(_) => {}
        Err(error) if count <= 1 => errors.push((first, error.message)),
        Err(_) => {
            find_faults(&rows.slice(0, half), first, check, errors);
            find_faults(&rows.slice(half, count - half), first + half, check, errors);
        }
    }
}

/// The writer's fields with the types that this API takes them for: an Int32 is a DATE's days,
/// where in a file it could as well be 20240131. Fails for a field that the table lacks.
fn as_taken(fields: &Fields, wanted: &[Field], parent: &str) -> Result<Fields> {
    let each = |field: &FieldRef| {
        let path = path_to(parent, field.name());
        match position_of(wanted, field.name()) {
            Some(position) => retyped(field, &wanted[position].kind, &path),
            None => Err(Error::invalid(format!("{EXTRA_FIELDS} '{path}'"))),
        }
    };
    fields.iter().map(each).collect()
}

fn retyped(field: &FieldRef, wanted: &FieldKind, path: &str) -> Result<FieldRef> {
    let data_type = match (field.data_type(), wanted) {
        (DataType::Dictionary(..), _) => {
            return Err(invalid(format!(
                "{path} is dictionary-encoded, and an append has no place for a dictionary. Cast \
                 it to the type of its values."
            )));
        }
        (DataType::Int32, FieldKind::Scalar(Type::Date)) => DataType::Date32,
        (
            DataType::List(element)
            | DataType::LargeList(element)
            | DataType::FixedSizeList(element, _),
            _,
        ) => DataType::List(retyped(element, wanted, path)?),
        (DataType::Struct(inner), FieldKind::Record(wanted)) => {
            DataType::Struct(as_taken(inner, wanted, path)?)
        }
        (DataType::Struct(inner), FieldKind::Scalar(Type::Range(bound))) => {
            let bounds = ["start", "end"].map(|name| Field::new(name, bound));
            DataType::Struct(as_taken(inner, &bounds, path)?)
        }
        _ => return Ok(field.clone()),
    };
    Ok(Arc::new(field.as_ref().clone().with_data_type(data_type)))
}

/// The header of a message, and what follows it.
fn split_message(bytes: &[u8]) -> Result<(Message<'_>, &[u8])> {
    let framed = bytes.strip_prefix(&CONTINUATION).unwrap_or(bytes).split_first_chunk();
    let parts = framed
        .and_then(|(length, rest)| rest.split_at_checked(u32::from_le_bytes(*length) as usize));
    let (header, rest) = parts.ok_or_else(|| invalid("a message is cut off"))?;
    Ok((root_as_message(header).map_err(invalid)?, rest))
}

/// Arrow allocates whatever a header claims.
fn check_size(header: ipc::RecordBatch, body: &[u8], columns: usize) -> Result<()> {
    let lengths = header.nodes().into_iter().flatten().map(|node| node.length() as u64);
    let cells = (header.length() as u64).saturating_mul(columns as u64);
    if lengths.fold(0, u64::saturating_add).max(cells) > MAX_APPENDED_VALUES as u64 {
        return Err(too_many_values());
    }
    let claimed_bytes = |buffer: &ipc::Buffer| {
        let start = body.get(buffer.offset() as usize..).filter(|_| buffer.length() > 0)?;
        u64::try_from(i64::from_le_bytes(*start.first_chunk()?)).ok()
    };
    let claims = header.buffers().into_iter().flatten().filter_map(claimed_bytes);
    if header.compression().is_some()
        && claims.fold(0, u64::saturating_add) > MAX_UNCOMPRESSED_BYTES
    {
        return Err(invalid(format!(
            "a batch may hold {} MiB at most",
            MAX_UNCOMPRESSED_BYTES >> 20
        )));
    }
    Ok(())
}

/// Arrow panics on some malformed messages.
fn guarded<T>(read: impl FnOnce() -> T) -> Result<T> {
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(read));
    outcome.map_err(|_| invalid("a message is malformed, or does not match the schema"))
}

fn invalid(cause: impl std::fmt::Display) -> Error {
    Error::invalid(format!("Invalid Arrow data: {cause}"))
}
