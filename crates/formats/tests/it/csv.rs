//! CSV files, with a schema and without.

use collet_formats::{
    CharacterMap, ColumnMatch, CsvOptions, Encoding, Format, ReadOptions, Source, Spelling,
};
use collet_types::{Mode, TimeZone, Type, TypeParameters};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::{assert_fails, gzip, load, schema};

const CLEAN: &str = "id,full name,born\n1,Zoë,2020-01-02\n2,Bo,\n";
const TABLE: &str = "id INT64, full_name STRING, born DATE\n1|Zoë|2020-01-02\n2|Bo|NULL";

fn plain(change: impl FnOnce(&mut CsvOptions)) -> ReadOptions {
    let mut options = CsvOptions::default();
    change(&mut options);
    ReadOptions::new(Format::Csv(options))
}

fn detecting(change: impl FnOnce(&mut CsvOptions)) -> ReadOptions {
    ReadOptions { autodetect: true, ..plain(change) }
}

#[test]
fn files_as_people_save_them_give_the_clean_table() {
    let utf16: Vec<u8> =
        format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        CLEAN.to_owned(),
        format!("\u{feff}{CLEAN}"),
        CLEAN.trim_end().to_owned(),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', "\n\n,,\n  \n"),
        CLEAN.replace('\n', ",\n"),
        CLEAN.replace(',', ";"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', "|"),
        CLEAN.replace("id,full name,", " id , \"full name\" ,"),
        CLEAN.replace('-', "/"),
        format!("People of 2020\n\n{CLEAN}"),
        format!("People,,\n,,\n{CLEAN}"),
        format!("sep=;\n{}", CLEAN.replace(',', ";")),
    ];
    for file in texts.map(String::into_bytes).into_iter().chain([utf16, gzip(CLEAN)]) {
        let table = load(&file, &detecting(|_| ()), None);
        assert_eq!(table.as_deref(), Ok(TABLE), "{:?}", String::from_utf8_lossy(&file));
    }
}

#[test]
fn each_encoding_is_read_as_itself() {
    let text = schema(&[("s", Type::STRING)]);
    let read = |file: &[u8], name: &str| {
        load(
            file,
            &ReadOptions { encoding: name.parse::<Encoding>().unwrap(), ..plain(|_| ()) },
            Some(&text),
        )
    };
    assert_eq!(read(b"\x80\xe9", "ISO_8859_1").unwrap(), "s STRING\n\u{80}é");
    assert_eq!(read(b"\x80\xe9", "windows-1252").unwrap(), "s STRING\n€é");
    for (name, bytes) in
        [("UTF-32LE", u32::to_le_bytes as fn(_) -> _), ("UTF-32BE", u32::to_be_bytes)]
    {
        let encode = |text: &str| text.chars().flat_map(|c| bytes(c.into())).collect::<Vec<u8>>();
        let file = encode("é\r\n𝄞");
        assert_eq!(read(&file, name).unwrap(), "s STRING\né\n𝄞");
        assert_eq!(read(&encode("\u{feff}é"), "UTF8").unwrap(), "s STRING\né");
        assert_fails(read(&file[..file.len() - 1], name), &["Line 2", name]);
        assert_fails(read(&bytes(0xd800), name), &["Line 1", name]);
    }
}

#[test]
fn a_character_map_says_how_a_header_becomes_names() {
    let with = |character_map| ReadOptions { character_map, ..detecting(|_| ()) };
    let file = "1st größe,a-b ($)\n1,2\n";
    for (map, names) in [
        (None, "_1st_größe INT64, a_b____ INT64"),
        (Some(CharacterMap::V1), "_1st_gr__e INT64, a_b____ INT64"),
        (Some(CharacterMap::V2), "1st größe INT64, a-b ___ INT64"),
    ] {
        assert_eq!(load(file, &with(map), None).unwrap(), format!("{names}\n1|2"));
    }
    assert_fails(load(file, &with(Some(CharacterMap::Strict)), None), &["a-b ($)"]);
}

#[test]
fn detected_types_lose_nothing() {
    let late_text = format!("{}x", "1\n".repeat(600));
    for (values, expected) in [
        ("1\n-2", "INT64"),
        ("1\n2.5e3\nNaN", "FLOAT64"),
        ("Yes\nn", "BOOL"),
        ("12345678901234567890\n1.5", "NUMERIC"),
        ("1234567890123.123456789\n1.5", "NUMERIC"),
        ("123456789012.50000000\n0.12345678901234567890", "FLOAT64"),
        ("12e400", "STRING"),
        ("10:11:12", "TIME"),
        ("2020-01-02\n2020/01/02 03:04", "TIMESTAMP"),
        ("00123\n45678", "STRING"),
        ("01/02/2024", "STRING"),
        ("\"1,5\"", "STRING"),
        ("Nan", "STRING"),
        (&late_text, "STRING"),
    ] {
        let table =
            load(format!("v\n{values}"), &detecting(|o| o.expect_header = true), None).unwrap();
        assert_eq!(table.lines().next().unwrap(), format!("v {expected}"), "{values}");
    }
}

#[test]
fn a_header_of_text_above_text_needs_a_word() {
    let names = |options| load("a,b\nc,d\n", &options, None).unwrap();
    assert_eq!(names(detecting(|_| ())), "string_field_0 STRING, string_field_1 STRING\na|b\nc|d");
    assert_eq!(names(detecting(|o| o.skip_leading_rows = Some(1))), "a STRING, b STRING\nc|d");
    assert_eq!(names(detecting(|o| o.expect_header = true)), "a STRING, b STRING\nc|d");
    let stated = load("sep=;\na;b,c\nd;e,f\n", &detecting(|o| o.expect_header = true), None);
    assert_eq!(stated.unwrap(), "a STRING, b_c STRING\nd|e,f");
    let jagged = load("1\n2,3\n4,5\n", &detecting(|o| o.allow_jagged_rows = true), None);
    assert!(jagged.unwrap().ends_with("1|NULL\n2|3\n4|5"));
    let headless = load("1,2.5\n3,4\n", &detecting(|o| o.expect_header = true), None);
    assert_eq!(headless.unwrap(), "int64_field_0 INT64, double_field_1 FLOAT64\n1|2.5\n3|4");
}

#[test]
fn what_is_unclear_or_broken_names_its_cause() {
    let detect = |file: &[u8]| load(file, &detecting(|_| ()), None);
    assert_fails(detect(b"1,n/a\n2,3\n"), &["Line 1", "skipLeadingRows"]);
    assert_fails(detect(b"1,5;2\n3,5;4\n"), &["fieldDelimiter"]);
    assert_fails(detect(b"a,b\n1,2\n3"), &["Line 3", "cut off"]);
    assert_fails(detect(b"a,b\n1,2\n3,\"x"), &["Line 3", "Missing close quote"]);
    assert_fails(detect(b"a,b\n1,2\n3,\"x\"y\n"), &["Line 3", "between close quote"]);
    assert_fails(detect(b"a,b\n1,x\n2,\xe9\n"), &["Line 3", "encoding"]);
    assert_fails(detect(b"a,A\n1,2\n"), &["Column 2", "the name A"]);
    assert_fails(detect(b"Who,,What,\na,b,c,d\nx,1,y,2\n"), &["Line 1", "skipLeadingRows"]);
    assert_fails(detect(b"Team,,\na,b,c\nd,e,g\n"), &["Line 1", "title", "skipLeadingRows"]);
    assert_fails(detect(b"Team\na,b\nd,e\n"), &["Line 1", "title", "skipLeadingRows"]);
    assert_fails(detect(b"Team\n1,2\n3,4\n"), &["Line 1", "\"Team\"", "skipLeadingRows"]);
    assert_fails(detect(b"PK\x03\x04\x14\0"), &["workbook", "CSV"]);
    let headless = load("Team\n1,2\n3,4\n", &detecting(|o| o.expect_header = true), None);
    assert_fails(headless, &["Line 1", "title", "skipLeadingRows"]);
    assert_fails(detect(b""), &["no data"]);
    let zipped = gzip(CLEAN);
    assert_fails(detect(&zipped[..zipped.len() - 4]), &["cut off"]);
}

#[test]
fn options_change_how_rows_are_read() {
    let fields = schema(&[("n", Type::Int64), ("s", Type::STRING)]);
    let rows = |file: &[u8], options: ReadOptions| {
        load(file, &options, Some(&fields))
            .map(|table| table.replacen("n INT64, s STRING\n", "", 1))
    };
    let strict = || plain(|_| ());
    assert_eq!(rows(b",\n 1 ,\"\"\n2, a \n", strict()).unwrap(), "NULL|NULL\n1|\n2| a ");
    assert_fails(
        rows(b"n,s\n1,a\n", strict()),
        &["Line 1", "\"n\"", "field n", "column 1", "skipLeadingRows"],
    );
    assert_eq!(rows(b"t\"\nn,s\n1,a\n", plain(|o| o.skip_leading_rows = Some(2))).unwrap(), "1|a");
    assert_fails(rows(b"1;a\n", strict()), &["';'", "fieldDelimiter"]);
    assert_eq!(
        rows(b"1;'a;''b'\n", plain(|o| (o.delimiter, o.quote) = (Some(';'), Some('\'')))).unwrap(),
        "1|a;'b"
    );
    assert_eq!(rows(b"1,\"a\n", plain(|o| o.quote = None)).unwrap(), "1|\"a");
    assert_eq!(rows(b"NA,\n", plain(|o| o.null_markers = vec!["NA".into()])).unwrap(), "NULL|");
    assert_fails(rows(b",\n", plain(|o| o.null_markers = vec!["NA".into()])), &["INT64"]);
    assert_fails(rows(b"1\n", strict()), &["allowJaggedRows"]);
    assert_eq!(rows(b"1\n", plain(|o| o.allow_jagged_rows = true)).unwrap(), "1|NULL");
    assert_fails(rows(b"1,\"a\r\nb\"\n", strict()), &["allowQuotedNewlines"]);
    assert_eq!(
        rows(b"1,\"a\r\nb\"\n", plain(|o| o.allow_quoted_newlines = true)).unwrap(),
        "1|a\r\nb"
    );
    assert_fails(rows(b"1,a,b\n", strict()), &["ignoreUnknownValues"]);
    assert_eq!(
        rows(b"1,a,b\n", ReadOptions { ignore_unknown_values: true, ..strict() }).unwrap(),
        "1|a"
    );
    assert_eq!(
        rows(b"1,\xe9\n", ReadOptions { encoding: Encoding::Latin1, ..strict() }).unwrap(),
        "1|é"
    );
    assert_fails(rows(b"1,a\0\n", strict()), &["ASCII 0"]);
    let forgiving = || ReadOptions { max_bad_records: 1, ..strict() };
    assert_eq!(rows(b"1,a\nx,b\n3,c\n", forgiving()).unwrap(), "1|a\n3|c\n1 bad");
    assert_fails(rows(b"1,a\nx,b\ny,c\n", forgiving()), &["Line 3", "maxBadRecords"]);
    let by_name =
        || plain(|o| (o.skip_leading_rows, o.column_match) = (Some(1), Some(ColumnMatch::Name)));
    assert_eq!(rows(b"S,N\na,1\n", by_name()).unwrap(), "1|a");
    assert_eq!(rows(b"s\na\n", detecting(|_| ())).unwrap(), "NULL|a");
    assert_fails(rows(b"s,z\na,1\n", by_name()), &["\"z\"", "ignoreUnknownValues"]);
}

#[test]
fn values_are_read_in_the_spellings_of_loads() {
    let options = ReadOptions {
        spelling: Spelling::new(TimeZone::parse("+02:00").unwrap(), [None; 4]).unwrap(),
        ..plain(|o| o.delimiter = Some('\t'))
    };
    let read = |text: &str, ty: Type| load(text, &options, Some(&schema(&[("v", ty)])));
    for (text, ty, expected) in [
        ("Y", Type::Bool, "true"),
        ("aGk=", Type::Bytes, "hi"),
        ("2018/08/19T12:11", Type::Timestamp, "2018-08-19 10:11:00+00"),
        ("2018-08-19T07:11:35.220 -05:00", Type::Timestamp, "2018-08-19 12:11:35.220+00"),
        ("1534680695.5", Type::Timestamp, "2018-08-19 12:11:35.500+00"),
        ("10-6 0 0:0:0", Type::Interval, "10-6 0 0:0:0"),
        ("[2020-03-01, NULL)", Type::range(Type::Date), "[2020-03-01, UNBOUNDED)"),
    ] {
        assert_eq!(read(text, ty).unwrap().lines().nth(1), Some(expected));
    }
    assert_fails(read("01/02/2024", Type::Date), &["\"01/02/2024\"", "YYYY-MM-DD"]);
    assert_fails(read("01/02/24", Type::Date), &["YYYY-MM-DD"]);
    assert_fails(read("01-02-24", Type::Date), &["YYYY-MM-DD"]);
    assert_fails(read("1,5", Type::Float64), &["decimal point"]);
}

#[test]
fn formats_say_how_dates_are_written() {
    let formats = [Some("DD/MM/YYYY"), None, None, Some("YYYYMMDDHH24")];
    let options = ReadOptions {
        spelling: Spelling::new(TimeZone::UTC, formats).unwrap(),
        ..detecting(|_| ())
    };
    assert_eq!(
        load("a,b\n01/02/2024,2024013123\n", &options, None).unwrap(),
        "a DATE, b TIMESTAMP\n2024-02-01|2024-01-31 23:00:00+00"
    );
    let dates = schema(&[("a", Type::Date)]);
    assert_fails(load("a\n2024-02-01\n", &options, Some(&dates)), &["Line 2", "dateFormat"]);
    let hours_in_a_date = Spelling::new(TimeZone::UTC, [Some("HH24"), None, None, None]);
    assert!(hours_in_a_date.unwrap_err().message.contains("dateFormat"));
}

#[test]
fn notes_say_why_figures_stay_text() {
    let notes = |values: &str| {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, format!("id;v\n1;{}", values.replace('|', "\n1;"))).unwrap();
        Source {
            input: collet_formats::Input::file(file.path()).unwrap(),
            options: detecting(|_| ()),
        }
        .detect()
        .unwrap()
        .notes
        .into_iter()
        .map(|note| note.text)
        .collect::<Vec<_>>()
        .join(" ")
    };
    for (values, part) in [
        ("01/02/2024", "dateFormat"),
        ("31 Jan 2024", "dateFormat"),
        ("1|2,5", "decimal point"),
        ("1|n/a|3", "nullMarker"),
        ("20|1.234", "thousands"),
    ] {
        assert!(notes(values).contains(part), "{values}");
    }
    assert_eq!(notes("Ann|Mary 2|3") + &notes("1.5|1.234"), "");
}

#[test]
fn modes_and_limits_are_checked_by_line() {
    let mut fields = schema(&[("n", Type::Int64), ("s", Type::STRING)]);
    fields.fields[0].mode = Mode::Required;
    fields.fields[1].parameters = Some(TypeParameters::MaxLength(2));
    assert_fails(load("1,a\n,b\n", &plain(|_| ()), Some(&fields)), &["Line 2", "Required"]);
    assert_fails(load("1,a\n2,abc\n", &plain(|_| ()), Some(&fields)), &["Line 2", "\"abc\""]);
}

#[test]
fn any_quoted_text_survives() {
    let mut random = StdRng::seed_from_u64(7);
    let pieces = ["\"", ",", "\n", "\r\n", "\r", "é", "𝄞", " ", "words"];
    let mut text =
        || (0..random.random_range(0..9)).map(|_| pieces[random.random_range(0..9)]).collect();
    // Enough to cross the ends of several buffers and of a batch.
    let rows: Vec<(String, String)> = (0..12_000).map(|_| (text(), text())).collect();
    let quoted = |text: &str| format!("\"{}\"", text.replace('"', "\"\""));
    let file: String =
        rows.iter().map(|(a, b)| format!("{},{}\r\n", quoted(a), quoted(b))).collect();
    let expected: String = rows.iter().map(|(a, b)| format!("\n{a}|{b}")).collect();
    let fields = schema(&[("a", Type::STRING), ("b", Type::STRING)]);
    let table = load(file, &plain(|o| o.allow_quoted_newlines = true), Some(&fields)).unwrap();
    assert!(table == format!("a STRING, b STRING{expected}"));
}

#[test]
fn rows_of_nulls_are_kept_where_they_cannot_be_blank_rows() {
    let quoted = load("a\n1\n\"\"\n\n3\n", &detecting(|_| ()), None);
    assert_eq!(quoted.as_deref(), Ok("a INT64\n1\nNULL\n3"));
    let typed = load("a,b\n1,2\n,\n", &detecting(|o| o.keep_empty_rows = true), None);
    assert_eq!(typed.as_deref(), Ok("a INT64, b INT64\n1|2\nNULL|NULL"));
}
