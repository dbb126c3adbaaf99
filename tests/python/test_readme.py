"""The README's example works as it is written."""

import re

from server import ROOT

DEFAULT_ENDPOINT = "http://127.0.0.1:9050"


def test_the_example_prints_its_sum(server, capsys):
    [example] = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    assert len(example.splitlines()) == 5
    assert DEFAULT_ENDPOINT in example
    exec(example.replace(DEFAULT_ENDPOINT, server.endpoint), {})
    assert capsys.readouterr().out == "[Row((6,), {'total': 0})]\n"
