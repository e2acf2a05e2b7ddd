//! CSV, TSV and similar formats. The separator is the one that yields a header.

use csv::{Reader, ReaderBuilder, StringRecord};

use super::Layout;
use super::header::{Header, MAX_TITLE_ROWS};
use super::lines::check_not_fence;
use super::visitor::RowVisitor;

const SEPARATORS: [u8; 4] = *b",\t;|";
/// For a file of one column, whose commas may or may not be quoted.
const NO_SEPARATOR: u8 = 0;

fn create_reader(text: &str, separator: u8) -> Reader<&[u8]> {
    ReaderBuilder::new().has_headers(false).flexible(true).delimiter(separator).from_reader(text.as_bytes())
}

fn find_header(text: &str, layout: Layout) -> Result<(u8, Header), String> {
    let candidates = SEPARATORS.map(|separator| {
        let records = create_reader(text, separator).into_records().take(MAX_TITLE_ROWS).flatten();
        (separator, records.map(|record| record.iter().map(String::from).collect()).collect())
    });
    let (separator, header) = Header::find(&candidates, layout)?;
    Ok((if header.is_single_column() { NO_SEPARATOR } else { separator }, header))
}

/// Whether a `.txt` file is a spreadsheet's export, and not a text on each line.
pub fn has_header(text: &str, layout: Layout) -> bool {
    // Further down, a line that equals a heading is one of the texts.
    const SINGLE_COLUMN_HEADER_ROWS: usize = 3;
    find_header(text, layout).is_ok_and(|(separator, header)| {
        separator == b'\t' || (separator == NO_SEPARATOR && header.row_count <= SINGLE_COLUMN_HEADER_ROWS)
    })
}

pub fn read_delimited(text: &str, layout: Layout, visit: RowVisitor) -> Result<(), String> {
    let (separator, header) = find_header(text, layout)?;
    header.check_duplicates(layout)?;
    let (mut reader, mut record, mut row_count) = (create_reader(text, separator), StringRecord::new(), 0);
    while reader.read_record(&mut record).map_err(|error| error.to_string())? {
        row_count += 1;
        let (start, end) =
            (record.position().map_or(0, |at| at.byte() as usize), reader.position().byte() as usize);
        let raw = text[start..end].trim_start_matches(['\r', '\n']);
        let result = match row_count.cmp(&header.row_count) {
            std::cmp::Ordering::Less => Ok(()),
            std::cmp::Ordering::Equal => header.check_title(layout),
            std::cmp::Ordering::Greater => {
                visit_record(&record, raw.trim_end_matches(['\r', '\n']), separator, &header, visit)
            }
        };
        result.map_err(|reason| {
            let before = text[..end - raw.len()].replace("\r\n", "\n");
            format!("line {}: {reason}", 1 + before.matches(['\r', '\n']).count())
        })?;
    }
    Ok(())
}

fn visit_record(
    record: &StringRecord,
    raw: &str,
    separator: u8,
    header: &Header,
    visit: RowVisitor,
) -> Result<(), String> {
    let separator_char = char::from(separator);
    let cells: Vec<_> = if has_valid_quoting(record, raw) {
        record.iter().collect()
    } else if record.iter().any(|cell| cell.contains(['\r', '\n'])) {
        return Err(
            "a quote opens here and is not closed; quote the whole text, and double each quote in it".into(),
        );
    } else if matches!(separator, b'\t' | NO_SEPARATOR) {
        // These formats are often written without quoting, so the quotes belong to the text.
        raw.split(separator_char).collect()
    } else {
        return Err("text follows a closing quote; quote the whole text, and double each quote in it".into());
    };
    // In a single column, `""` is a blank text and not a blank row.
    let is_blank =
        cells.iter().all(|cell| cell.trim().is_empty()) && !(header.is_single_column() && raw == "\"\"");
    if is_blank || header.is_repeated_by(&cells) {
        return Ok(());
    }
    if cells.iter().skip(header.headings.len()).any(|cell| !cell.trim().is_empty()) {
        return Err(format!(
            "it has {} cells, and the header has {}; put a text that holds {separator_char:?} in quotes",
            cells.len(),
            header.headings.len(),
        ));
    }
    check_not_fence(raw)?;
    visit(header.build_fields(&cells))
}

/// Whether quoting the cells again gives `raw`. The `csv` crate drops misplaced quotes silently.
fn has_valid_quoting(record: &StringRecord, raw: &str) -> bool {
    let quote = |text: &str| format!("\"{}\"", text.replace('"', "\"\""));
    let remainder = record.iter().try_fold(raw, |rest, cell| {
        let rest = if rest.starts_with('"') {
            // Spaces may follow the closing quote.
            let unpadded = cell.trim_end_matches(' ');
            rest.strip_prefix(&quote(cell))
                .or_else(|| rest.strip_prefix(&(quote(unpadded) + &cell[unpadded.len()..])))
        } else {
            rest.strip_prefix(cell)
        }?;
        Some(rest.get(1..).unwrap_or_default())
    });
    remainder.is_some()
}
