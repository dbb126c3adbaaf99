//! The one use of legacy SQL that tools still have: listing a table's partitions.

use collet_types::Result;
use collet_warehouse::PARTITIONS_SUMMARY;

use super::table::legacy_sql;

/// GoogleSQL for `SELECT columns FROM [project:dataset.table$__PARTITIONS_SUMMARY__]`.
pub fn translate(sql: &str) -> Result<String> {
    let translated = || {
        let body = sql.trim_end().trim_end_matches(';').trim_end();
        let (head, table) = body.strip_suffix(']')?.rsplit_once('[')?;
        let mut words = without_comments(head)?.split([' ', ',', '\n', '\r', '\t']);
        let is_plain = |word: &str| word == "*" || word.chars().all(is_in_name);
        let is_listing = words.all(is_plain)
            && table.strip_suffix(PARTITIONS_SUMMARY)?.ends_with('$')
            && !table.contains(['`', '\\']);
        // A project's name may have a domain before another colon.
        let name = table.rsplit_once(':').map_or(table.into(), |(a, b)| format!("{a}.{b}"));
        is_listing.then(|| format!("{head}`{name}`"))
    };
    translated().ok_or_else(legacy_sql)
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// What follows the comments that `sql` begins with.
fn without_comments(mut sql: &str) -> Option<&str> {
    loop {
        sql = sql.trim_start();
        let end = match sql.get(..2) {
            Some("/*") => "*/",
            Some("--" | "#l" | "#L") => "\n",
            _ => return Some(sql),
        };
        sql = sql[2..].split_once(end)?.1;
    }
}
