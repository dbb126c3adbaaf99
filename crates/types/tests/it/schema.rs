//! The rules of a table's schema, and rows held to them.

use arrow::array::RecordBatch;
use collet_types::{
    Field, FieldKind, Mode, Numeric, TableSchema, Type, TypeParameters, Value, values_to_array,
};

use crate::{record, shown};

fn conformed(field: &Field, value: Value) -> String {
    let (schema, ty) = (TableSchema::new(vec![field.clone()]), field.ty());
    let batch = RecordBatch::try_new(schema.arrow_schema(), vec![values_to_array(&[value], &ty)]);
    let batch = schema.conform(batch.unwrap());
    shown(batch.map(|batch| Value::from_array(batch.column(0), 0, &ty).to_sql(&ty)))
}

#[test]
fn modes_hold_at_any_depth() {
    let mut field = Field::new("r", &record([Type::Int64, Type::array(Type::Int64)]));
    let FieldKind::Record(children) = &mut field.kind else { panic!("not a record") };
    children[0].mode = Mode::Required;
    let row = |first, second| conformed(&field, Value::Struct(vec![first, second]));
    assert_eq!(conformed(&field, Value::Null), "NULL");
    assert_eq!(row(Value::Int64(1), Value::Null), "(1, [])");
    assert_eq!(row(Value::Null, Value::Null), "Required field r._field_1 cannot be null");
    assert_eq!(
        row(Value::Int64(1), Value::Array(vec![Value::Null])),
        "Array cannot have a null element; error in writing field r._field_2"
    );
}

#[test]
fn declared_limits_hold() {
    let limited = |ty, parameters| Field { parameters: Some(parameters), ..Field::new("x", &ty) };
    let text = limited(Type::STRING, TypeParameters::MaxLength(2));
    assert_eq!(conformed(&text, Value::String("éé".into())), "\"éé\"");
    assert!(conformed(&text, Value::String("abc".into())).ends_with("a value with length 3"));
    let decimal = limited(Type::Numeric, TypeParameters::Decimal { precision: 5, scale: 2 });
    let number = |text| conformed(&decimal, Value::Numeric(Numeric::parse(text).unwrap()));
    assert_eq!(number("1.125"), "NUMERIC \"1.13\"");
    assert!(number("-999.995").ends_with("not in range of [-999.99, 999.99]"));
}

#[test]
fn schemas_are_bounded_and_well_named() {
    let fault = |fields: Vec<Field>| TableSchema::new(fields).validate().err().map(|e| e.message);
    let named =
        |names: &[&str]| fault(names.iter().map(|name| Field::new(*name, &Type::Bool)).collect());
    assert_eq!(named(&["a b", "größe-1", "2%"]), None);
    assert_eq!(named(&["a", "A"]).unwrap(), "Field A already exists in schema");
    for name in ["", "a.b", "_table_x", &"x".repeat(301)] {
        assert!(named(&[name]).unwrap().starts_with("Invalid field name"));
    }
    let nested = |depth| vec![Field::new("r", &(0..depth).fold(Type::Bool, |ty, _| record([ty])))];
    let wide = |width| (0..width).map(|n| Field::new(format!("c{n}"), &Type::Bool)).collect();
    assert_eq!((fault(nested(15)), fault(wide(10_000))), (None, None));
    assert!(fault(nested(16)).is_some() && fault(wide(10_001)).is_some());
    assert!(TypeParameters::Decimal { precision: 30, scale: 0 }.validate(&Type::Numeric).is_err());
}
