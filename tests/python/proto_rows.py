"""Protobuf messages that are declared in a test, and calls of the Storage Write API."""

from google.cloud.bigquery_storage_v1 import types
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from server import PATIENCE_S

TABLE = "projects/test/datasets/d/tables/t"
DEFAULT = f"{TABLE}/streams/_default"
FIELD = descriptor_pb2.FieldDescriptorProto


def descriptor(name="Row", /, **fields):
    """A field's type is a scalar's name or a descriptor, in a list if it is repeated."""
    made = descriptor_pb2.DescriptorProto(name=name)
    for number, (column, kind) in enumerate(fields.items(), 1):
        field = made.field.add(name=column, number=number, label=FIELD.LABEL_OPTIONAL)
        if isinstance(kind, list):
            field.label, (kind,) = FIELD.LABEL_REPEATED, kind
        if isinstance(kind, str):
            field.type = FIELD.Type.Value(f"TYPE_{kind.upper()}")
            continue
        is_enum = isinstance(kind, descriptor_pb2.EnumDescriptorProto)
        field.type = FIELD.TYPE_ENUM if is_enum else FIELD.TYPE_MESSAGE
        field.type_name = kind.name
        nested = made.enum_type if is_enum else made.nested_type
        if kind not in nested:
            nested.append(kind)
    return made


def message_class(schema):
    pool = descriptor_pool.DescriptorPool()
    pool.Add(descriptor_pb2.FileDescriptorProto(name="row.proto", message_type=[schema]))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(schema.name))


def request(schema, rows, stream=DEFAULT, **options):
    """A row is a dict, or its encoding."""
    encoded = [
        row if isinstance(row, bytes) else message_class(schema)(**row).SerializeToString()
        for row in rows
    ]
    data = types.AppendRowsRequest.ProtoData(
        writer_schema=types.ProtoSchema(proto_descriptor=schema),
        rows=types.ProtoRows(serialized_rows=encoded),
    )
    return types.AppendRowsRequest(write_stream=stream, proto_rows=data, **options)


def send(server, *requests):
    return list(server.writer.append_rows(iter(requests), timeout=PATIENCE_S))


def append(server, schema, rows, stream=DEFAULT, **options):
    (reply,) = send(server, request(schema, rows, stream, **options))
    assert reply.error.code == 0, reply
    return reply


def create(server, kind):
    stream = types.WriteStream(type_=kind)
    return server.writer.create_write_stream(parent=TABLE, write_stream=stream).name


def commit(server, *streams):
    return server.writer.batch_commit_write_streams({"parent": TABLE, "write_streams": streams})


def flush(server, stream, offset):
    return server.writer.flush_rows({"write_stream": stream, "offset": offset}).offset


def fault(reply):
    return types.StorageError.deserialize(reply.error.details[0].value).code.name
