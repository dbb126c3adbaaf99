//! The names that columns get from the names in a file.

use collet_types::Field;

/// BigQuery's `columnNameCharacterMap`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CharacterMap {
    /// Names stay as they are, and so may be invalid.
    Strict,
    /// All but ASCII letters and digits become `_`.
    V1,
    /// What no flexible name may have becomes `_`.
    V2,
}

/// Without a map, a name is made to need no quoting, and keeps the letters of any language.
pub fn column_name(name: &str, map: Option<CharacterMap>) -> String {
    let is_accent = |c: char| ('\u{300}'..='\u{36f}').contains(&c);
    let is_kept = |c: char| match map {
        Some(CharacterMap::Strict) => true,
        Some(CharacterMap::V1) => c.is_ascii_alphanumeric(),
        Some(CharacterMap::V2) => !c.is_control() && !r#"!"$()*,./;?@[\]^`{}~"#.contains(c),
        None => c.is_alphanumeric() || is_accent(c),
    };
    let needs_prefix = matches!(map, None | Some(CharacterMap::V1))
        && name.starts_with(|c: char| c.is_ascii_digit());
    String::from(if needs_prefix { "_" } else { "" }) + &name.replace(|c| !is_kept(c), "_")
}

/// The field that a file means by a name, as it stands or as the map spells it.
pub fn field_named(fields: &[Field], name: &str, map: Option<CharacterMap>) -> Option<usize> {
    crate::position_of(fields, name).or_else(|| crate::position_of(fields, &column_name(name, map)))
}
