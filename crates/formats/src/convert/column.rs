//! Matches a file's columns to a table's fields by name, at every level.

use arrow::array::{Array, ArrayRef, AsArray, new_null_array};
use arrow::datatypes::{DataType, Fields};
use arrow::error::ArrowError;
use collet_types::{
    Error, Field, FieldKind, Mode, Result, Type, Value, list_array, struct_array, visible_elements,
    visible_field,
};

use super::scalar;
use super::types::scalar_type;
use crate::{data_error, path_to, position_of};

pub struct RecordConverter {
    /// For each field of the table, its place in the file and how to convert it.
    fields: Vec<(usize, Converter)>,
}

enum Converter {
    /// The file has no values for it.
    Null(DataType),
    Scalar {
        path: String,
        ty: Type,
    },
    /// Any kind of list is first cast to this type.
    List(DataType, Box<Converter>),
    Record(RecordConverter),
    Range {
        path: String,
        bound: Type,
        bounds: RecordConverter,
    },
}

impl RecordConverter {
    pub fn new(
        parent: &str,
        columns: &Fields,
        fields: &[Field],
        ignore_unknown: bool,
    ) -> Result<Self> {
        let mut places = vec![None; fields.len()];
        for (place, column) in columns.iter().enumerate() {
            let path = path_to(parent, column.name());
            match position_of(fields, column.name()) {
                Some(field) if places[field].replace(place).is_some() => {
                    return Err(data_error(format!("The file has the column {path} twice.")));
                }
                None if !ignore_unknown => {
                    return Err(data_error(format!(
                        "The file has the column {path}, which the schema lacks. Set \
                         ignoreUnknownValues to leave it out."
                    )));
                }
                _ => {}
            }
        }
        let converter = |(field, place): (&Field, Option<usize>)| {
            let path = path_to(parent, &field.name);
            match place {
                Some(place) => Ok((
                    place,
                    Converter::new(path, columns[place].data_type(), field, ignore_unknown)?,
                )),
                None if field.mode == Mode::Required => {
                    Err(data_error(format!("The file lacks the required field {path}.")))
                }
                None => Ok((0, Converter::Null(field.ty().arrow_type()))),
            }
        };
        Ok(Self { fields: fields.iter().zip(places).map(converter).collect::<Result<_>>()? })
    }

    pub fn convert(&self, columns: &[ArrayRef], rows: usize) -> Result<Vec<ArrayRef>> {
        let convert = |(place, converter): &(usize, Converter)| match converter {
            Converter::Null(ty) => Ok(new_null_array(ty, rows)),
            _ => converter.convert(&columns[*place]),
        };
        self.fields.iter().map(convert).collect()
    }

    fn convert_struct(&self, array: &ArrayRef) -> Result<ArrayRef> {
        // What lies under a NULL is no value, and may be anything.
        let visible = |index| visible_field(array, index);
        let columns: Vec<_> =
            (0..array.as_struct().num_columns()).map(visible).collect::<Result<_>>()?;
        let columns = self.convert(&columns, array.len())?;
        Ok(struct_array(columns, array.nulls().cloned(), array.len()))
    }
}

impl Converter {
    fn new(path: String, from: &DataType, field: &Field, ignore_unknown: bool) -> Result<Self> {
        Ok(match (from, &field.kind) {
            (DataType::Null, _) => Converter::Null(field.ty().arrow_type()),
            (
                DataType::List(element)
                | DataType::LargeList(element)
                | DataType::FixedSizeList(element, _),
                _,
            ) if field.mode == Mode::Repeated => {
                let single = Field { mode: Mode::Nullable, ..field.clone() };
                Converter::List(
                    DataType::List(element.clone()),
                    Box::new(Self::new(path, element.data_type(), &single, ignore_unknown)?),
                )
            }
            _ if field.mode == Mode::Repeated => return Err(mismatch(&path, from, field)),
            (DataType::Struct(columns), FieldKind::Record(fields)) => {
                Converter::Record(RecordConverter::new(&path, columns, fields, ignore_unknown)?)
            }
            (DataType::Struct(columns), FieldKind::Scalar(Type::Range(bound))) => {
                let fields = ["start", "end"].map(|name| Field::new(name, bound));
                let bounds = RecordConverter::new(&path, columns, &fields, false)?;
                Converter::Range { path, bound: Type::clone(bound), bounds }
            }
            (_, FieldKind::Scalar(Type::Geography)) => {
                return Err(Error::not_implemented(format!("loading the GEOGRAPHY column {path}")));
            }
            (_, FieldKind::Scalar(ty)) if scalar::converts(from, ty) => {
                Converter::Scalar { path, ty: ty.clone() }
            }
            _ => return Err(mismatch(&path, from, field)),
        })
    }

    fn convert(&self, array: &ArrayRef) -> Result<ArrayRef> {
        match self {
            Converter::Null(ty) => Ok(new_null_array(ty, array.len())),
            Converter::Scalar { path, ty } => scalar::convert(array, ty).map_err(|why| {
                let why = match why {
                    ArrowError::CastError(why) | ArrowError::InvalidArgumentError(why) => why,
                    other => other.to_string(),
                };
                data_error(format!("Column {path} cannot be loaded as {ty}: {why}"))
            }),
            Converter::List(plain, element) => {
                let array = arrow::compute::cast(array, plain)?;
                let (offsets, elements) = visible_elements(&array)?;
                Ok(list_array(offsets, element.convert(&elements)?, array.nulls().cloned()))
            }
            Converter::Record(record) => record.convert_struct(array),
            Converter::Range { path, bound, bounds } => {
                let ranges = bounds.convert_struct(array)?;
                let side =
                    |index, row| Value::from_array(ranges.as_struct().column(index), row, bound);
                for row in (0..ranges.len()).filter(|&row| ranges.is_valid(row)) {
                    Value::range(side(0, row), side(1, row), bound)
                        .map_err(|why| data_error(format!("Column {path}: {why}")))?;
                }
                Ok(ranges)
            }
        }
    }
}

fn mismatch(path: &str, from: &DataType, field: &Field) -> Error {
    let found = match from {
        DataType::List(_) | DataType::LargeList(_) | DataType::FixedSizeList(..) => {
            "an ARRAY".to_owned()
        }
        DataType::Struct(_) if field.mode == Mode::Repeated => {
            "a RECORD (as a Parquet list is without enableListInference)".to_owned()
        }
        DataType::Struct(_) => "a RECORD".to_owned(),
        _ => scalar_type(from, &[]).map_or_else(|| from.to_string(), |ty| ty.to_string()),
    };
    data_error(format!("Column {path} is {found} in the file, but {} in the schema.", field.ty()))
}
