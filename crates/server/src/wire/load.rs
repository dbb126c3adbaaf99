//! The configuration of a load job.

use collet_types::Result;
use collet_warehouse::{FileSettings, JobOptions, Labels, LoadRequest, WriteDisposition};
use serde::Deserialize;

use super::connection::Connection;
use super::destination::read_destination;
use super::schema::Schema;
use super::{read, refuse_unbuilt, required};

const UNBUILT: [&str; 6] = [
    "copyFilesOnly",
    "hivePartitioningOptions",
    "referenceFileSchemaUri",
    "schemaInline",
    "sourceUris",
    "timestampTargetPrecision",
];

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Message {
    schema: Option<Schema>,
    destination_table_properties: TableProperties,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct TableProperties {
    description: Option<String>,
    friendly_name: Option<String>,
    labels: Labels,
}

pub fn parse(job: &JobOptions) -> Result<LoadRequest> {
    let load = required(job.configuration.get("load"), "configuration.load")?;
    refuse_unbuilt(load, "load job", &UNBUILT)?;
    let message: Message = read(load)?;
    let options = read::<FileSettings>(load)?.read_options()?;
    let schema = message.schema.as_ref().map(Schema::to_schema).transpose()?;
    let destination = read_destination(load, &job.project, WriteDisposition::Append)?;
    let mut destination = required(destination, "destinationTable")?;
    let TableProperties { description, friendly_name, labels } =
        message.destination_table_properties;
    let properties = &mut destination.properties.about;
    (properties.description, properties.friendly_name, properties.labels) =
        (description, friendly_name, labels);
    let schema = schema.filter(|schema| !schema.fields.is_empty());
    let session = Connection::parse(load)?.session;
    Ok(LoadRequest { options, schema, destination, create_dataset: false, session })
}
