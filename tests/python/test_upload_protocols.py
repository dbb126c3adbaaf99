"""Resumable uploads, request by request as the Go and Ruby clients send them."""

import requests
from test_load import CSV, JOB, ROWS, begin, finish, table, upload_url

COMMAND, STATUS = "X-Goog-Upload-Command", "X-Goog-Upload-Status"


def test_go_never_sees_a_308_and_may_end_with_an_empty_chunk(server):
    url = begin(server)

    def post(span, data=b""):
        headers = {"Content-Range": f"bytes {span}", "X-GUploader-No-308": "yes"}
        reply = requests.post(url, data, headers=headers, allow_redirects=False)
        assert reply.status_code == 200
        return reply, reply.headers.get("X-Http-Status-Code-Override")

    for first, last in [(0, 9), (0, 9), (10, len(CSV) - 1)]:
        reply, override = post(f"{first}-{last}/*", CSV[first : last + 1])
        assert (override, reply.headers["Range"]) == ("308", f"bytes=0-{last}")
    reply, override = post(f"*/{len(CSV)}")
    assert override is None
    finish(server, reply)
    assert table(server) == ROWS


def ruby_start(server):
    headers = {
        "X-Goog-Upload-Protocol": "resumable",
        COMMAND: "start",
        "X-Goog-Upload-Header-Content-Length": str(len(CSV)),
        "X-Goog-Upload-Header-Content-Type": "application/octet-stream",
    }
    reply = requests.post(upload_url(server), json=JOB, headers=headers)
    assert (reply.status_code, reply.headers[STATUS]) == (200, "active")

    def send(command, data=b"", offset=0):
        headers = {COMMAND: command, "X-Goog-Upload-Offset": str(offset)}
        return requests.post(reply.headers["X-Goog-Upload-URL"], data, headers=headers)

    return send


def test_ruby_resumes_where_a_query_says(server):
    send = ruby_start(server)
    assert send("upload, finalize", CSV[:7]).status_code == 400
    asked = send("query")
    assert asked.headers[STATUS] == "active"
    received = int(asked.headers["X-Goog-Upload-Size-Received"])
    last = send("upload, finalize", CSV[received:], received)
    again = send("query")
    assert last.headers[STATUS] == again.headers[STATUS] == "final"
    assert again.headers["X-Goog-Upload-Size-Received"] == str(len(CSV))
    assert finish(server, last).job_id == finish(server, again).job_id
    assert table(server) == ROWS


def test_only_finalize_starts_the_job(server):
    send = ruby_start(server)
    assert send("upload", CSV).headers[STATUS] == "active"
    assert send("query").headers[STATUS] == "active"
    assert send("rewind").status_code == 400
    assert not list(server.client.list_jobs())
    finish(server, send("finalize", offset=len(CSV)))
    assert table(server) == ROWS


def test_a_cancelled_upload_is_gone(server):
    send = ruby_start(server)
    send("upload", CSV[:5])
    assert send("cancel").headers[STATUS] == "cancelled"
    assert send("upload, finalize", CSV).status_code == 404
    assert not list(server.client.list_jobs())
