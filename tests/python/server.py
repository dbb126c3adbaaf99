"""A `collet serve` process on a free loopback port."""

import os
import re
import subprocess
from functools import cached_property
from pathlib import Path

import grpc
from google.auth.credentials import AnonymousCredentials
from google.cloud import bigquery
from google.cloud.bigquery_storage_v1 import BigQueryReadClient, BigQueryWriteClient

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("COLLET_BINARY", ROOT / "target/debug/collet"))
PATIENCE_S = 60
# Variables that would give a server real credentials, or send its requests elsewhere.
CLOUD = re.compile(r"(AWS|AZURE|GOOGLE|STORAGE)_|HOME$|.*_PROXY$", re.IGNORECASE)


def serve_command(data_dir):
    return [BINARY, "serve", "--port", "0", "--data-dir", data_dir]


class Server:
    def __init__(self, data_dir, *flags, **variables):
        self.data_dir = data_dir
        inherited = {name: text for name, text in os.environ.items() if not CLOUD.match(name)}
        command, env = [*serve_command(data_dir), *flags], inherited | variables
        self.process = subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True)
        line = next((line for line in self.process.stdout if "listening on " in line), None)
        assert line, f"the server ended with status {self.process.wait()}"
        self.endpoint = line.split("listening on ")[1].strip()
        self.grpc_endpoint = self.process.stdout.readline().removeprefix("gRPC on ").strip()
        self.channels = []
        options = {"api_endpoint": self.endpoint}
        self.client = bigquery.Client("test", AnonymousCredentials(), client_options=options)

    def grpc_channel(self, *options):
        defaults = [("grpc.enable_http_proxy", 0), ("grpc.max_receive_message_length", -1)]
        self.channels.append(grpc.insecure_channel(self.grpc_endpoint, [*defaults, *options]))
        return self.channels[-1]

    def grpc_client(self, kind):
        return kind(transport=kind.get_transport_class("grpc")(channel=self.grpc_channel()))

    @cached_property
    def reader(self):
        return self.grpc_client(BigQueryReadClient)

    @cached_property
    def writer(self):
        return self.grpc_client(BigQueryWriteClient)

    def rows(self, sql):
        found = self.client.query_and_wait(sql, retry=None, job_retry=None)
        return [tuple(row.values()) for row in found]

    def load(self, file, table, job_id=None, **options):
        config = bigquery.LoadJobConfig(**options)
        return self.client.load_table_from_file(file, table, job_id=job_id, job_config=config)

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()
        for channel in self.channels:
            channel.close()
