//! Skips the row groups whose least and greatest values rule out a comparison.

use arrow::array::ArrayRef;
use collet_types::{Collation, CompareOp, Field, TableSchema, Type, Value, compare_values};
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::basic::{ColumnOrder, SortOrder};

use crate::convert::{convert_scalar, converts, scalar_type};

pub fn groups_to_read(
    metadata: &ArrowReaderMetadata,
    table: &TableSchema,
    comparisons: &[(usize, CompareOp, Value)],
) -> Vec<usize> {
    let mut groups: Vec<usize> = (0..metadata.metadata().num_row_groups()).collect();
    for (index, op, value) in comparisons.iter().filter(|(_, _, value)| !value.is_null()) {
        let field = &table.fields[*index];
        let Some(extremes) = extremes(metadata, field) else { continue };
        let ty = field.ty();
        groups.retain(|&group| {
            let [least, greatest] = extremes.each_ref().map(|values| {
                let extreme = Value::from_array(values, group, &ty);
                (!extreme.is_null()).then(|| compare_values(&ty, &extreme, value))
            });
            let (Some(least), Some(greatest)) = (least, greatest) else { return true };
            match op {
                CompareOp::Lt | CompareOp::LtEq => op.holds(least),
                CompareOp::Gt | CompareOp::GtEq => op.holds(greatest),
                CompareOp::Eq | CompareOp::NotDistinct => least.is_le() && greatest.is_ge(),
                CompareOp::NotEq | CompareOp::Distinct => true,
            }
        });
    }
    groups
}

/// The least and the greatest value in each group, if the file orders the values as SQL does.
fn extremes(metadata: &ArrowReaderMetadata, field: &Field) -> Option<[ArrayRef; 2]> {
    let name = field.name.to_lowercase();
    let columns = metadata.schema().fields();
    let column = columns.iter().find(|column| column.name().to_lowercase() == name)?;
    let ty = field.ty();
    let is_ordered_alike = match (scalar_type(column.data_type(), &[])?, &ty) {
        (Type::String(_), Type::String(collation)) => *collation == Collation::default(),
        // Writers differ on NaN.
        (_, Type::Float64) => false,
        (_, Type::Interval) => false,
        (Type::String(_), _) | (_, Type::String(_) | Type::Json) => false,
        _ => converts(column.data_type(), &ty),
    };
    let statistics =
        StatisticsConverter::try_new(column.name(), metadata.schema(), metadata.parquet_schema())
            .ok()?;
    let order =
        metadata.metadata().file_metadata().column_order(statistics.parquet_column_index()?);
    // Old writers, which state no order, compared all bytes as signed.
    let is_stated =
        matches!(order, ColumnOrder::TYPE_DEFINED_ORDER(SortOrder::SIGNED | SortOrder::UNSIGNED));
    if !is_ordered_alike || !is_stated {
        return None;
    }
    let groups = metadata.metadata().row_groups();
    let least = convert_scalar(&statistics.row_group_mins(groups).ok()?, &ty).ok()?;
    let greatest = convert_scalar(&statistics.row_group_maxes(groups).ok()?, &ty).ok()?;
    Some([least, greatest])
}
