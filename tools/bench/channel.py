"""gRPC channels to a server of ours."""

import grpc


def connect(address: str) -> grpc.Channel:
    """On a connection of its own."""
    options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
    return grpc.insecure_channel(address, options)
