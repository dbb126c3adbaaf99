//! Partition keys in each mode.

use collet_formats::Input;
use collet_locations::{HiveKeys, HiveOptions};
use collet_types::{Result, Value};

fn find(mode: &str, schema: &str, folders: &[&str]) -> Result<HiveKeys> {
    let any = Input::file(&std::env::current_exe().unwrap()).unwrap();
    let file = |folder| Input { name: format!("gs://b/t/{folder}/f=1").into(), ..any.clone() };
    let options = HiveOptions {
        mode: Some(mode.into()),
        source_uri_prefix: Some(format!("gs://b/t{schema}")),
        ..Default::default()
    };
    HiveKeys::find(&options, &folders.iter().map(file).collect::<Vec<_>>(), &[])
}

fn types(mode: &str, schema: &str, folders: &[&str]) -> String {
    let fields = find(mode, schema, folders).unwrap().fields;
    fields.iter().map(|it| format!("{} {}", it.name, it.ty())).collect::<Vec<_>>().join(", ")
}

#[test]
fn a_type_fits_every_value() {
    let folders = [
        "n=01/d=2020-01-31/t=2020-01-31/s=1",
        "n=__HIVE_DEFAULT_PARTITION__/d=2020-02-01/t=2020-01-31 10%3A00%3A00+00/s=0x1",
    ];
    assert_eq!(types("AUTO", "/", &folders), "n INT64, d DATE, t TIMESTAMP, s STRING");
    assert_eq!(types("STRINGS", "", &folders), "n STRING, d STRING, t STRING, s STRING");
    assert_eq!(types("CUSTOM", "/{n:STRING}/{b:BOOLEAN}", &[]), "n STRING, b BOOL");
}

#[test]
fn values_are_decoded() {
    let keys = find("STRINGS", "", &["a=1/b=1"]).unwrap();
    let values = keys.values("gs://b/t/a=x%2Fy=+/b=__HIVE_DEFAULT_PARTITION__/f").unwrap();
    assert_eq!(values, [Value::String("x/y=+".into()), Value::Null]);
}

#[test]
fn a_file_that_does_not_fit_is_named() {
    let error = find("AUTO", "", &["a=1/b=1", "b=1/a=1"]).unwrap_err().message;
    assert!(error.contains("gs://b/t/b=1/a=1/f=1 has the keys [b/a], not [a/b]"), "{error}");
    assert!(find("AUTO", "2", &["a=1"]).unwrap_err().message.contains("does not start with"));
    let error = find("CUSTOM", "/{a:DATE}", &[]).unwrap().values("gs://b/t/a=1/f").unwrap_err();
    assert!(error.message.contains("\"1\" is no DATE, for the key a of gs://b/t/a=1/f"));
}
