import json
import re
from pathlib import Path

import pytest

from batchyard.settings.keys import SCHEMA

PAGE = (Path(__file__).parents[2] / "docs/configuration.md").read_text()
EXAMPLE = re.search(r"(?s)```toml\n(.*?)```", PAGE)[1]


def test_the_page_has_every_key():
    keys = [
        f"{table}.NAME.{key}" if "*" in schema else f"{table}.{key}"
        for table, schema in SCHEMA.items()
        for key in schema.get("*", schema)
    ]
    assert [key for key in keys if f"`{key}`" not in PAGE] == []


@pytest.mark.batchyard(config=EXAMPLE)
def test_its_example_means_what_it_says(batchyard_cluster):
    def view(*arguments):
        return json.loads(batchyard_cluster.run("batchyard", *arguments, "--json").stdout)

    assert view("status")["warnings"] == []
    assert [(node["cpus"], node["memory"] >> 30) for node in view("nodes")] == [(16, 64), (16, 256)]
    plain = batchyard_cluster.client.submit(["true"]).wait()
    long = batchyard_cluster.client.submit(["true"], queue="long").wait()
    assert (view("show", plain.id)["queue"], view("show", plain.id)["time_limit"]) == (
        "short",
        1800,
    )
    assert view("show", long.id)["nodes"] == ["node2"]
