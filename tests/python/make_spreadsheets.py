"""Writes the workbooks in tests/fixtures/tables, with openpyxl and odfpy."""

from pathlib import Path

from odf.opendocument import OpenDocumentSpreadsheet
from odf.table import Table, TableCell, TableRow
from odf.text import P
from openpyxl import Workbook

OUTPUT_DIRECTORY = Path(__file__).parents[1] / "fixtures" / "tables"
Sheets = dict[str, list[list[str | float | None]]]
TABLE: Sheets = {
    "Notes": [["Collected in 2026"]],
    "Data": [
        ["My ratings"],
        [],
        [None, "Text", "My Score"],
        [None, 'well, "no"', 0.5],
        [],
        [None, "café"],
    ],
}


def write_xlsx(name: str, sheets: Sheets) -> None:
    workbook = Workbook()
    workbook.remove(workbook.active)
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    workbook.save(OUTPUT_DIRECTORY / name)


def create_cell(value: str | float | None) -> TableCell:
    if value is None:
        return TableCell()
    cell = TableCell(valuetype="string") if isinstance(value, str) else TableCell(valuetype="float", value=value)
    cell.addElement(P(text=str(value)))
    return cell


def write_ods(name: str, sheets: Sheets, repeat_count: int = 1) -> None:
    """Every row but a sheet's first is repeated `repeat_count` times."""
    document = OpenDocumentSpreadsheet()
    for title, rows in sheets.items():
        table = Table(name=title)
        for index, values in enumerate(rows):
            row = TableRow(numberrowsrepeated=repeat_count if index else 1)
            for value in values:
                row.addElement(create_cell(value))
            table.addElement(row)
        document.spreadsheet.addElement(table)
    document.save(str(OUTPUT_DIRECTORY / name))


if __name__ == "__main__":
    write_xlsx("table.xlsx", TABLE)
    write_ods("table.ods", TABLE)
    write_xlsx("two-tables.xlsx", {"First": [["text"], ["a"]], "Second": [["text"], ["b"]]})
    # Each of these unpacks to between 1 and 10 MB.
    write_xlsx("long-rows.xlsx", {"Data": [["text"]] + [["a" * 30_000]] * 50})
    write_xlsx("wide-rows.xlsx", {"Data": [["text"]] + [["a"] + [None] * 9_999 + ["b"]] * 10})
    write_ods("repeated-rows.ods", {"Data": [["text"], ["a" * 1_000]]}, repeat_count=2_000)
