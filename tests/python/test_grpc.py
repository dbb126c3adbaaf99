"""The gRPC port itself: unknown methods, the guard and limits."""

import grpc
import pytest
from google.cloud.bigquery_storage_v1.types import ReadRowsRequest
from server import PATIENCE_S

SERVICE = "/google.cloud.bigquery.storage.v1.BigQueryRead"


def failure(channel, path, request=b"", **options):
    with pytest.raises(grpc.RpcError) as caught:
        channel.unary_unary(path)(request, timeout=PATIENCE_S, **options)
    return caught.value


def test_other_methods_are_unimplemented(server):
    channel = server.grpc_channel()
    for path in (f"{SERVICE}/Nope", "/google.cloud.bigquery.storage.v1beta1.BigQueryStorage/Nope"):
        error = failure(channel, path)
        assert error.code() == grpc.StatusCode.UNIMPLEMENTED
        assert "Nope" in error.details()


def test_foreign_hosts_and_origins_are_refused(server):
    path = f"{SERVICE}/CreateReadSession"
    misnamed = server.grpc_channel(("grpc.default_authority", "site.example"))
    assert failure(misnamed, path).code() == grpc.StatusCode.PERMISSION_DENIED
    error = failure(server.grpc_channel(), path, metadata=[("origin", "https://site.example")])
    assert error.code() == grpc.StatusCode.PERMISSION_DENIED


def test_bad_messages_get_a_status_that_is_not_retried(server):
    channel, path = server.grpc_channel(), f"{SERVICE}/CreateReadSession"
    for request in (b"", b"x", b"\xff" * 1_000_000):
        for compression in (None, grpc.Compression.Gzip):
            error = failure(channel, path, request, compression=compression)
            assert error.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert failure(channel, path, b"x" * (21 << 20)).code() == grpc.StatusCode.OUT_OF_RANGE


def test_stopping_fails_an_open_read_and_does_not_end_it_early(server):
    server.rows(
        "CREATE TABLE d.t AS SELECT REPEAT('x', 100000) s FROM UNNEST(GENERATE_ARRAY(1, 200))"
    )
    table = {"table": "projects/test/datasets/d/tables/t", "data_format": "ARROW"}
    session = server.reader.create_read_session(parent="projects/test", read_session=table)
    call = server.grpc_channel(("grpc.http2.bdp_probe", 0)).unary_stream(f"{SERVICE}/ReadRows")
    responses = call(ReadRowsRequest.serialize({"read_stream": session.streams[0].name}))
    next(responses)
    server.process.terminate()
    assert server.process.wait(PATIENCE_S) == 0
    with pytest.raises(grpc.RpcError) as caught:
        list(responses)
    assert caught.value.code() == grpc.StatusCode.UNAVAILABLE
