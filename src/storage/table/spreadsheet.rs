//! `.xlsx` and `.ods` workbooks.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufReader, Read};

use calamine::{Data, Ods, Reader, Xlsx};
use zip::ZipArchive;

use super::Layout;
use super::header::{Header, MAX_TITLE_ROWS};
use super::visitor::{RowVisitor, check_unpacked_size};

/// The rows that are not blank, by index.
type Sheet = BTreeMap<usize, Vec<String>>;

fn describe_error(error: impl Display) -> String {
    format!("it is not readable as a spreadsheet ({error})")
}

/// The sheets read so far. A text that repeats is stored once in the file, so it is counted here.
struct Workbook {
    sheets: Vec<(String, Sheet)>,
    byte_count: usize,
    megabytes: u64,
}

impl Workbook {
    fn add_cell(
        &mut self,
        sheet: &mut Sheet,
        (row, column): (usize, usize),
        value: &Data,
    ) -> Result<(), String> {
        let text = value.to_string();
        if text.trim().is_empty() {
            return Ok(());
        }
        let cells = sheet.entry(row).or_default();
        let added_count = (column + 1).saturating_sub(cells.len());
        self.byte_count += text.len() + added_count * size_of::<String>();
        check_unpacked_size(self.byte_count as f64, self.megabytes)?;
        cells.resize(cells.len() + added_count, String::new());
        cells[column] = text;
        Ok(())
    }

    fn visit_rows(self, layout: Layout, visit: RowVisitor) -> Result<(), String> {
        let (mut tables, mut first_error) = (Vec::new(), None);
        for (name, mut sheet) in self.sheets.into_iter().filter(|(_, sheet)| !sheet.is_empty()) {
            let margin =
                sheet.values().filter_map(|cells| cells.iter().position(|cell| !cell.is_empty())).min();
            sheet.values_mut().for_each(|cells| drop(cells.drain(..margin.unwrap_or(0))));
            match Header::find(&[((), sheet.values().take(MAX_TITLE_ROWS).cloned().collect())], layout) {
                Ok(((), header)) => tables.push((name, sheet, header)),
                Err(reason) => first_error = first_error.or(Some(reason)),
            }
        }
        let (sheet, header) = match &tables[..] {
            [] => return first_error.map_or(Ok(()), Err),
            [(_, sheet, header)] => (sheet, header),
            [(first, ..), (second, ..), ..] => {
                return Err(format!(
                    "the sheets `{first}` and `{second}` both have a {} column; save the one to read as its own file",
                    layout.get_key_name()
                ));
            }
        };
        header.check_duplicates(layout)?;
        for ((index, cells), row_count) in sheet.iter().zip(1..) {
            let cells: Vec<_> = cells.iter().map(String::as_str).collect();
            let result = if row_count == header.row_count {
                header.check_title(layout)
            } else if row_count < header.row_count || header.is_repeated_by(&cells) {
                Ok(())
            } else {
                visit(header.build_fields(&cells))
            };
            result.map_err(|reason| format!("row {}: {reason}", index + 1))?;
        }
        Ok(())
    }
}

pub fn read_xlsx(file: File, megabytes: u64, layout: Layout, visit: RowVisitor) -> Result<(), String> {
    open_archive(&file, megabytes)?;
    let mut xlsx = Xlsx::new(BufReader::new(file)).map_err(describe_error)?;
    let mut workbook = Workbook { sheets: Vec::new(), byte_count: 0, megabytes };
    let worksheets =
        xlsx.sheets_metadata().iter().filter(|sheet| sheet.typ == calamine::SheetType::WorkSheet);
    for name in worksheets.map(|sheet| sheet.name.clone()).collect::<Vec<_>>() {
        let (mut sheet, mut cells) =
            (Sheet::new(), xlsx.worksheet_cells_reader(&name).map_err(describe_error)?);
        while let Some(cell) = cells.next_cell().map_err(describe_error)? {
            let (row, column) = cell.get_position();
            workbook.add_cell(
                &mut sheet,
                (row as usize, column as usize),
                &cell.get_value().clone().into(),
            )?;
        }
        workbook.sheets.push((name, sheet));
    }
    workbook.visit_rows(layout, visit)
}

pub fn read_ods(file: File, megabytes: u64, layout: Layout, visit: RowVisitor) -> Result<(), String> {
    let mut archive = open_archive(&file, megabytes)?;
    let content = io::read_to_string(archive.by_name("content.xml").map_err(describe_error)?);
    check_unpacked_size(estimate_expanded_size(&content.map_err(describe_error)?), megabytes)?;
    let mut workbook = Workbook { sheets: Vec::new(), byte_count: 0, megabytes };
    for (name, range) in Ods::new(BufReader::new(&file)).map_err(describe_error)?.worksheets() {
        let (mut sheet, first_row) = (Sheet::new(), range.start().map_or(0, |(row, _)| row as usize));
        for (row, column, value) in range.used_cells() {
            workbook.add_cell(&mut sheet, (first_row + row, column), value)?;
        }
        workbook.sheets.push((name, sheet));
    }
    workbook.visit_rows(layout, visit)
}

/// Fails if the entries decompress to more than `megabytes`, whatever sizes they declare.
fn open_archive(file: &File, megabytes: u64) -> Result<ZipArchive<&File>, String> {
    let (mut archive, mut byte_count) = (ZipArchive::new(file).map_err(describe_error)?, 0);
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index).map_err(describe_error)?.take(megabytes * 1_000_000 + 1);
        byte_count += io::copy(&mut entry, &mut io::sink()).map_err(describe_error)?;
        check_unpacked_size(byte_count as f64, megabytes)?;
    }
    Ok(archive)
}

/// ODS stores a run of equal rows or cells once, and calamine expands every run when it opens a file.
fn estimate_expanded_size(content: &str) -> f64 {
    let get_repeat_count = |element: &str, attribute: &str| {
        let value = element.split_once(attribute).and_then(|(_, rest)| rest.split(['"', '\'']).nth(1));
        value.and_then(|count| count.parse().ok()).unwrap_or(1.0)
    };
    let estimate_row_size = |row: &str| {
        let cells = row.split("<table:").filter(|cell| cell.contains("office:value"));
        let size: f64 = cells
            .map(|cell| cell.len() as f64 * get_repeat_count(cell, "table:number-columns-repeated"))
            .sum();
        size * get_repeat_count(row, "table:number-rows-repeated")
    };
    content.split("<table:table-row").map(estimate_row_size).sum()
}
