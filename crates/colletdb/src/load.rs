//! `collet load`.

use std::path::{Path, PathBuf};

use collet_formats::{
    AvroOptions, ColumnMatch, CsvOptions, DecimalTarget, Encoding, Format, OrcOptions,
    ParquetOptions, ReadOptions, Spelling,
};
use collet_types::{DatasetName, Error, Result, TableName, TimeZone};
use collet_warehouse::{
    Destination, JobOptions, LoadFile, LoadRequest, Principal, Statistics, WriteDisposition,
};
use serde_json::json;

use crate::output::printable;
use crate::store::{DEFAULT_PROJECT, Store};

/// Messages name options as the API does.
const FLAGS: [(&str, &str); 17] = [
    ("dateFormat", "--date-format"),
    ("datetimeFormat", "--datetime-format"),
    ("timeFormat", "--time-format"),
    ("timestampFormat", "--timestamp-format"),
    ("nullMarker", "--null-marker"),
    ("allowJaggedRows", "--allow-jagged-rows"),
    ("fieldDelimiter", "--field-delimiter"),
    ("ignoreUnknownValues", "--ignore-unknown-values"),
    ("maxBadRecords", "--max-bad-records"),
    ("preserveAsciiControlCharacters", "--preserve-ascii-control-characters"),
    ("set encoding", "set --encoding"),
    ("set quote", "set --quote"),
    ("sourceFormat", "--format"),
    ("skipLeadingRows", "--skip-leading-rows"),
    ("sourceColumnMatch to POSITION", "--by-position"),
    ("Give a schema", "First create a table"),
    ("Add a wider type to decimalTargetTypes", "First create a table in which it is wider"),
];

#[derive(clap::Args)]
pub struct Arguments {
    /// The table; it and its dataset are made if they are missing
    #[arg(value_name = "DATASET.TABLE")]
    table: String,
    /// A CSV, JSON Lines, Parquet, Avro or ORC file; text may be gzipped
    file: PathBuf,
    #[command(flatten)]
    store: Store,
    /// The project, if the table's name states none
    #[arg(long, default_value = DEFAULT_PROJECT)]
    project: String,
    /// The file's format [default: by its extension]
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<FileFormat>,
    /// Replace the table's rows and schema, rather than append
    #[arg(long)]
    replace: bool,
    /// Leave out values that the table has no field for
    #[arg(long)]
    ignore_unknown_values: bool,
    /// How many bad rows of text to leave out before the load fails
    #[arg(long, value_name = "N", default_value_t = 0)]
    max_bad_records: u64,
    /// Of text: UTF-8, WINDOWS-1252, ISO-8859-1, UTF-16BE, UTF-16LE, UTF-32BE or UTF-32LE
    #[arg(long, default_value = "UTF-8")]
    encoding: Encoding,
    /// The zone of timestamps in text that name none
    #[arg(long, value_name = "ZONE", default_value = "UTC", value_parser = TimeZone::parse, allow_hyphen_values = true)]
    time_zone: TimeZone,
    /// How text writes a DATE, as in DD/MM/YYYY
    #[arg(long, value_name = "FORMAT")]
    date_format: Option<String>,
    /// How text writes a TIME, as in "HH12:MI AM"
    #[arg(long, value_name = "FORMAT")]
    time_format: Option<String>,
    /// How text writes a DATETIME, as in "DD/MM/YYYY HH24:MI"
    #[arg(long, value_name = "FORMAT")]
    datetime_format: Option<String>,
    /// How text writes a TIMESTAMP
    #[arg(long, value_name = "FORMAT")]
    timestamp_format: Option<String>,
    #[command(flatten)]
    csv: CsvArguments,
}

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "CSV")]
struct CsvArguments {
    /// The character between fields; \t is a tab [default: detected]
    #[arg(long, value_name = "CHAR")]
    field_delimiter: Option<String>,
    /// The character around fields, or nothing for none [default: "]
    #[arg(long, value_name = "CHAR")]
    quote: Option<String>,
    /// The line of the header, or 0 for none [default: detected]
    #[arg(long, value_name = "N")]
    skip_leading_rows: Option<u64>,
    /// Text that stands for NULL; may be repeated [default: an empty field]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    null_marker: Vec<String>,
    /// Read the missing last fields of a short row as NULL
    #[arg(long)]
    allow_jagged_rows: bool,
    /// Fill an existing table's fields in order, whatever the header says
    #[arg(long)]
    by_position: bool,
    /// Allow the character NUL
    #[arg(long)]
    preserve_ascii_control_characters: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum FileFormat {
    Csv,
    /// One object on each line
    Json,
    Parquet,
    Avro,
    Orc,
}

pub async fn run(arguments: Arguments) -> Result<()> {
    load(arguments).await.map_err(|error| Error { message: with_flags(&error.message), ..error })
}

async fn load(arguments: Arguments) -> Result<()> {
    let table = table_name(&arguments.table, &arguments.project)?;
    let write =
        if arguments.replace { WriteDisposition::Truncate } else { WriteDisposition::Append };
    let request = LoadRequest {
        options: arguments.read_options()?,
        schema: None,
        destination: Destination::new(table.clone(), write),
        create_dataset: true,
        session: None,
    };
    let destination =
        json!({ "projectId": table.project, "datasetId": table.dataset, "tableId": table.table });
    let configuration = json!({ "load": { "destinationTable": destination } });
    let options = JobOptions { configuration, ..JobOptions::new(&table.project) };
    let (warehouse, principal) = (arguments.store.open()?, Principal::local());
    let file = LoadFile::Local(arguments.file);
    let job = warehouse.start_load(&principal, options, request, file).await?.done().await;
    if let Some(error) = &job.error {
        return Err(error.clone());
    }
    let Statistics::Load(statistics) = &job.statistics else {
        return Err(Error::internal("a load job has a query's statistics"));
    };
    for note in statistics.messages() {
        eprintln!("note: {}", printable(&with_flags(note)));
    }
    let mut summary = format!("Loaded {} rows into {table}", statistics.output_rows);
    if statistics.bad_records > 0 {
        summary += &format!(", and left out {} bad ones", statistics.bad_records);
    }
    eprintln!("{}", printable(&summary));
    for field in &warehouse.table(&principal, &table).await?.definition.schema.fields {
        eprintln!("  {}", printable(&format!("{} {}", field.name, field.ty())));
    }
    Ok(())
}

impl Arguments {
    fn read_options(&self) -> Result<ReadOptions> {
        let decimal_targets = vec![DecimalTarget::Numeric, DecimalTarget::BigNumeric];
        let format = match self.format.map_or_else(|| format_of(&self.file), Ok)? {
            FileFormat::Csv => Format::Csv(self.csv.options()?),
            _ if self.csv != CsvArguments::default() => {
                return Err(Error::invalid("An option for CSV is given, but the file is not CSV."));
            }
            FileFormat::Json => Format::JsonLines,
            FileFormat::Parquet => Format::Parquet(ParquetOptions {
                list_inference: true,
                enum_as_string: true,
                map_as_array: true,
                decimal_targets,
            }),
            FileFormat::Orc => Format::Orc(OrcOptions { decimal_targets }),
            FileFormat::Avro => Format::Avro(AvroOptions { logical_types: true, decimal_targets }),
        };
        let formats =
            [&self.date_format, &self.time_format, &self.datetime_format, &self.timestamp_format];
        Ok(ReadOptions {
            autodetect: true,
            ignore_unknown_values: self.ignore_unknown_values,
            max_bad_records: self.max_bad_records,
            encoding: self.encoding,
            spelling: Spelling::new(self.time_zone.clone(), formats.map(Option::as_deref))?,
            ..ReadOptions::new(format)
        })
    }
}

impl CsvArguments {
    fn options(&self) -> Result<CsvOptions> {
        let options = CsvOptions {
            skip_leading_rows: self.skip_leading_rows,
            null_markers: self.null_marker.clone(),
            allow_jagged_rows: self.allow_jagged_rows,
            allow_nul: self.preserve_ascii_control_characters,
            column_match: self.by_position.then_some(ColumnMatch::Position),
            expect_header: true,
            ..CsvOptions::default()
        };
        options.with_characters(self.field_delimiter.as_deref(), self.quote.as_deref())
    }
}

fn format_of(file: &Path) -> Result<FileFormat> {
    let name = file.to_string_lossy().to_lowercase();
    match name.strip_suffix(".gz").unwrap_or(&name).rsplit('.').next() {
        Some("csv" | "tsv") => Ok(FileFormat::Csv),
        Some("json" | "jsonl" | "ndjson") => Ok(FileFormat::Json),
        Some("parquet") => Ok(FileFormat::Parquet),
        Some("orc") => Ok(FileFormat::Orc),
        Some("avro") => Ok(FileFormat::Avro),
        _ => Err(Error::invalid(format!(
            "The name {} does not say its format. Set --format to csv, json, parquet, avro or orc.",
            file.display()
        ))),
    }
}

/// `[PROJECT.]DATASET.TABLE`, where a colon may stand for the first dot.
fn table_name(name: &str, default_project: &str) -> Result<TableName> {
    let wrong = || Error::invalid(format!("{name} is not a name of the form DATASET.TABLE"));
    let (rest, table) = name.rsplit_once('.').ok_or_else(wrong)?;
    let (project, dataset) = rest.rsplit_once(['.', ':']).unwrap_or((default_project, rest));
    Ok(DatasetName::new(project, dataset).table(table))
}

fn with_flags(message: &str) -> String {
    FLAGS.iter().fold(message.to_owned(), |message, (option, flag)| message.replace(option, flag))
}
