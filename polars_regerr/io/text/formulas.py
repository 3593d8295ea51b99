"""Find the formulas of a workbook that no spreadsheet has calculated.

Libraries that write formulas store 0 as their values, and ask for a calculation on opening.
"""

import re
import zipfile
from xml.etree import ElementTree


def uncalculated_formulas(file: str, sheet: str) -> dict[tuple[int, int], str]:
    """The names of such cells in a sheet of an xlsx file, by their row and column."""
    if not zipfile.is_zipfile(file):
        return {}
    with zipfile.ZipFile(file) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return {}
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        if not any(c.get("fullCalcOnLoad") in ("1", "true") for c in book.iterfind("{*}calcPr")):
            return {}
        (entry,) = (each for each in book.iterfind(".//{*}sheet") if each.get("name") == sheet)
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        ids = [value for key, value in entry.items() if key.endswith("}id")]
        (target,) = (link.get("Target", "") for link in links if link.get("Id") in ids)
        content = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    if not re.search(rb"<(\w+:)?f[ >/]", content):
        return {}
    values: dict[str, dict[str, str | None]] = {}
    for cell in ElementTree.fromstring(content).iterfind(".//{*}c[{*}f][@r]"):
        name = cell.attrib["r"]
        values.setdefault(name.rstrip("0123456789"), {})[name] = cell.findtext("{*}v")
    # Where half of a column's formulas have a value, its writer has supplied them all.
    return {
        (int(name.removeprefix(letters)) - 1, _position(letters)): name
        for letters, column in values.items()
        if 2 * sum(value in ("0", "", None) for value in column.values()) > len(column)
        for name in column
    }


def _position(letters: str) -> int:
    return sum((ord(letter) - ord("@")) * 26**i for i, letter in enumerate(reversed(letters))) - 1
