"""The gRPC port itself: unknown methods, the guard and limits."""

import grpc
import pytest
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
