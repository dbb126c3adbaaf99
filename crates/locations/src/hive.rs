//! The partition keys that Hive's layout writes into paths, as in `table/day=2024-01-31/file`.

use collet_formats::Input;
use collet_types::{Error, Field, Result, TableSchema, TimeZone, Type, Value};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

const MAX_KEYS: usize = 10;
const NULL: &str = "__HIVE_DEFAULT_PARTITION__";
const DETECTED: [Type; 3] = [Type::Int64, Type::Date, Type::Timestamp];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct HiveOptions {
    /// `AUTO`, which is the default, `STRINGS` or `CUSTOM`.
    pub mode: Option<String>,
    /// What comes before the keys. With `CUSTOM`, a `{name:TYPE}` for each key follows it.
    pub source_uri_prefix: Option<String>,
    pub require_partition_filter: bool,
}

#[derive(Clone, Debug)]
pub struct HiveKeys {
    pub fields: Vec<Field>,
    /// It ends with a slash.
    prefix: String,
}

impl HiveKeys {
    /// Fields that are `declared` are the keys, whatever the mode.
    pub fn find(options: &HiveOptions, files: &[Input], declared: &[Field]) -> Result<Self> {
        let stated = options.source_uri_prefix.as_deref().filter(|prefix| !prefix.is_empty());
        let stated = stated.ok_or_else(|| invalid("it needs a source URI prefix"))?;
        let (prefix, custom) = stated.split_at(stated.find("/{").unwrap_or(stated.len()));
        let prefix = format!("{}/", prefix.trim_end_matches('/'));
        let mut keys = Self { fields: declared.to_vec(), prefix };
        let mode = options.mode.as_deref().unwrap_or_default().to_ascii_uppercase();
        match (mode.as_str(), custom) {
            _ if !declared.is_empty() => {}
            ("" | "AUTO", "") => keys.fields = keys.detect(files, &DETECTED)?,
            ("STRINGS", "") => keys.fields = keys.detect(files, &[])?,
            ("" | "AUTO" | "STRINGS", _) | ("CUSTOM", "") => {
                return Err(invalid(
                    "the prefix ends in /{name:TYPE} just when the mode is CUSTOM",
                ));
            }
            ("CUSTOM", _) => {
                let segments = custom.trim_matches('/').split('/');
                keys.fields = segments.map(custom_key).collect::<Result<_>>()?;
            }
            _ => return Err(invalid(format!("the mode {mode} is not AUTO, STRINGS or CUSTOM"))),
        }
        if keys.fields.len() > MAX_KEYS {
            return Err(invalid(format!("there may be at most {MAX_KEYS} keys")));
        }
        TableSchema::new(keys.fields.clone()).validate()?;
        Ok(keys)
    }

    /// One for each of the fields.
    pub fn values(&self, file: &str) -> Result<Vec<Value>> {
        let texts = self.texts(file, &self.fields)?;
        let value = |(field, text): (&Field, Option<String>)| {
            let Some(text) = text else { return Ok(Value::Null) };
            let (name, ty) = (&field.name, field.ty());
            Value::parse(&text, &ty, &TimeZone::UTC)
                .map_err(|_| invalid(format!("{text:?} is no {ty}, for the key {name} of {file}")))
        };
        self.fields.iter().zip(texts).map(value).collect()
    }

    /// Gives each key the first of `types` that all its values have, or else STRING.
    fn detect(&self, files: &[Input], types: &[Type]) -> Result<Vec<Field>> {
        let first =
            &files.first().ok_or_else(|| invalid("there are no files to find keys in"))?.name;
        let text_field = |(name, _): &(String, _)| Field::new(name, &Type::STRING);
        let fields: Vec<_> = self.pairs(first)?.iter().map(text_field).collect();
        if fields.is_empty() {
            return Err(invalid(format!("{first} has no folder key=value after {}", self.prefix)));
        }
        let mut fitting = vec![None; fields.len()];
        for file in files {
            for (fitting, text) in fitting.iter_mut().zip(self.texts(&file.name, &fields)?) {
                let Some(text) = text else { continue };
                fitting.get_or_insert_with(|| types.to_vec()).retain(|ty| looks_like(&text, ty));
            }
        }
        let typed = |(field, fitting): (Field, Option<Vec<Type>>)| {
            let ty = fitting.and_then(|types| types.into_iter().next());
            ty.map(|ty| Field::new(&field.name, &ty)).unwrap_or(field)
        };
        Ok(fields.into_iter().zip(fitting).map(typed).collect())
    }

    fn texts(&self, file: &str, keys: &[Field]) -> Result<Vec<Option<String>>> {
        let (names, texts): (Vec<_>, Vec<_>) = self.pairs(file)?.into_iter().unzip();
        let (found, expected) = (names.join("/"), keys.iter().map(|key| key.name.as_str()));
        let expected = expected.collect::<Vec<_>>().join("/");
        if !found.eq_ignore_ascii_case(&expected) {
            return Err(invalid(format!("{file} has the keys [{found}], not [{expected}]")));
        }
        Ok(texts)
    }

    fn pairs(&self, file: &str) -> Result<Vec<(String, Option<String>)>> {
        let outside = || invalid(format!("{file} does not start with the prefix {}", self.prefix));
        let rest = file.strip_prefix(&self.prefix).ok_or_else(outside)?;
        let decode = |text: &str| match percent_decode_str(text).decode_utf8() {
            Ok(text) => Ok(text.into_owned()),
            Err(_) => Err(invalid(format!("{text} is not UTF-8 once decoded, in {file}"))),
        };
        let folders = rest.rsplit_once('/').unwrap_or_default().0.split('/');
        folders
            .filter_map(|folder| folder.split_once('='))
            .map(|(name, text)| Ok((decode(name)?, Some(decode(text)?).filter(|it| it != NULL))))
            .collect()
    }
}

fn looks_like(text: &str, ty: &Type) -> bool {
    // A cast would also take hexadecimal and padding.
    let is_plain = *ty != Type::Int64 || text.parse::<i64>().is_ok();
    is_plain && Value::parse(text, ty, &TimeZone::UTC).is_ok()
}

fn custom_key(segment: &str) -> Result<Field> {
    let parts = segment.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')?.split_once(':'));
    let (name, ty) = parts.ok_or_else(|| invalid(format!("{segment} is not {{name:TYPE}}")))?;
    let known =
        if ty.eq_ignore_ascii_case("FLOAT") { Some(Type::Float64) } else { Type::from_name(ty) };
    let ty = known.ok_or_else(|| invalid(format!("the key {name} cannot have the type {ty}")))?;
    Ok(Field::new(name, &ty))
}

fn invalid(why: impl std::fmt::Display) -> Error {
    Error::invalid(format!("Invalid Hive partitioning: {why}"))
}
