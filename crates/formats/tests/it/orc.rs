//! ORC files.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use collet_formats::{Format, OrcOptions, ReadOptions};

#[test]
fn damage_loses_no_rows() {
    let numbers: ArrayRef = Arc::new(Int64Array::from_iter_values(0..20));
    let texts: ArrayRef = Arc::new(StringArray::from_iter_values((0..20).map(|n| "x".repeat(n))));
    let batch = RecordBatch::try_from_iter([("n", numbers), ("s", texts)]).unwrap();
    let mut file = Vec::new();
    let mut writer =
        orc_rust::ArrowWriterBuilder::new(&mut file, batch.schema()).try_build().unwrap();
    writer.write(&batch).unwrap();
    writer.close().unwrap();
    let options = ReadOptions::new(Format::Orc(OrcOptions::default()));
    assert!(
        crate::load(&file, &options, None).unwrap().starts_with("n INT64, s STRING\n0|\n1|x\n")
    );
    crate::assert_damage_loses_no_rows(&file, &options, 20);
}
