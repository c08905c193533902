import re

from tests.support.outside import ROOT
from wattkeep.store import layout


def test_the_manual_lists_every_table_and_column():
    manual = (ROOT / "docs" / "reference/stored-formats.md").read_text("utf-8")
    section = manual.partition("## Tables")[2].partition("\n## ")[0]
    rows = [line.split("|") for line in section.splitlines() if line.startswith("| `")]
    listed = {row[1].strip(" `"): set(re.findall(r"`(\w+)`", row[3] + row[4])) for row in rows}
    schemas = (*layout.RESULT_TABLES.values(), layout.DEVICES, layout.METADATA)
    assert listed == {each.name: {column.name for column in each.columns} for each in schemas}
    assert f"format version is {layout.FORMAT_VERSION}," in section
