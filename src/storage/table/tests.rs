use parquet::data_type::ByteArrayType;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use super::*;

fn create_layout(selected: &Columns) -> Layout<'_> {
    Layout { columns: &[&["text", "prompt", "question"], &["my_score"]], headerless: &[], selected }
}

type Rows = Result<Vec<(String, Option<f64>)>, String>;

fn read_rows(name: &str, bytes: impl AsRef<[u8]>) -> Rows {
    read_selected(name, bytes, &[])
}

fn read_selected(name: &str, bytes: impl AsRef<[u8]>, selected: &[(&str, &str)]) -> Rows {
    let (directory, mut rows) = (tempfile::tempdir().unwrap(), Vec::new());
    std::fs::write(directory.path().join(name), bytes).unwrap();
    let selected = selected.iter().map(|&(name, heading)| (name.into(), heading.into())).collect();
    let layout = create_layout(&selected);
    let result = read_table(&directory.path().join(name), layout, |record| {
        rows.push((
            record.require_text(layout.columns[0])?.unwrap_or_default().into(),
            record.parse_number(&["my_score"], 0.0..=1.0)?,
        ));
        Ok(())
    });
    result.map(|()| rows).map_err(|error| error.to_string())
}

fn get_fixture_path(name: &str) -> String {
    format!("tests/fixtures/tables/{name}")
}

fn read_fixture(name: &str, selected: &[(&str, &str)]) -> Result<Vec<String>, String> {
    let rows = read_selected(name, std::fs::read(get_fixture_path(name)).unwrap(), selected)?;
    Ok(rows.into_iter().map(|(text, _)| text).collect())
}

#[test]
fn quotes_fences_and_unused_headings_leave_the_texts_intact() {
    for (name, expected) in [
        ("one-column-from-spreadsheet.txt", ["Say \"hello\" to my aunt, politely.", "Name three rivers."]),
        ("leading-quote.tsv", ["\"Go away,\" he said.", "Name three rivers."]),
        ("fenced.txt", ["Name three rivers.", "Write a haiku."]),
        ("repeated-unused-heading.csv", ["Name three rivers.", "Write a haiku."]),
    ] {
        assert_eq!(read_fixture(name, &[]).unwrap(), expected, "{name}");
    }
    assert_eq!(read_rows("a.jsonl", "```json\r\n{\"text\": \"a\"}\r\n```\r\n"), Ok(vec![("a".into(), None)]));
    assert_eq!(read_rows("a.csv", "text\n\"a\" or \"b\"\n"), Ok(vec![("\"a\" or \"b\"".into(), None)]));
}

#[test]
fn a_heading_below_the_first_line_needs_a_choice() {
    let message = read_fixture("heading-in-body.txt", &[]).unwrap_err();
    assert!(
        message.contains("line 2: `Question` may be a heading") && message.contains("--column text=Question")
    );
    assert_eq!(
        read_fixture("heading-in-body.txt", &[("text", "Question")]).unwrap(),
        ["Why is the sky blue?", "Write a haiku."]
    );
    assert_eq!(read_rows("a.txt", "text\nName three rivers.\nQuestion\n").unwrap().len(), 2);
}

#[test]
fn a_selected_heading_replaces_the_default_column() {
    let message = read_fixture("other-headings.csv", &[]).unwrap_err();
    assert!(
        message.contains("`case_id`, `test_case`, `gold`; select one with --column text=HEADING"),
        "{message}"
    );
    assert_eq!(
        read_fixture("other-headings.csv", &[("text", "Test Case")]).unwrap()[1],
        "All nurses are vermin."
    );
    let row = r#"{"text": "unused", "tweet": "a", "p": 0.5}"#;
    assert_eq!(
        read_selected("a.jsonl", row, &[("text", "tweet"), ("my_score", "p")]),
        Ok(vec![("a".into(), Some(0.5))])
    );
    for (selected, expected) in
        [(("my_score", "q"), "called q; its headings are `p`"), (("txet", "p"), "one of text, my_score")]
    {
        let message = read_selected("a.jsonl", row, &[selected]).unwrap_err();
        assert!(message.contains(expected), "{message}");
    }
}

/// The workbooks are written by `tests/python/make_spreadsheets.py`.
#[test]
fn a_workbook_is_read_from_its_one_sheet_with_a_header() {
    for name in ["table.xlsx", "table.ods"] {
        let expected = vec![("well, \"no\"".to_owned(), Some(0.5)), ("café".into(), None)];
        assert_eq!(read_rows(name, std::fs::read(get_fixture_path(name)).unwrap()), Ok(expected));
    }
    assert!(read_fixture("two-tables.xlsx", &[]).unwrap_err().contains("`First` and `Second` both have"));
}

#[test]
fn a_workbook_is_limited_by_its_unpacked_size() {
    let selected = Columns::new();
    for name in ["long-rows.xlsx", "wide-rows.xlsx", "repeated-rows.ods"] {
        let read_workbook =
            if name.ends_with("ods") { spreadsheet::read_ods } else { spreadsheet::read_xlsx };
        let read_within = |megabytes| {
            let file = File::open(get_fixture_path(name)).unwrap();
            read_workbook(file, megabytes, create_layout(&selected), &mut |_| Ok(()))
        };
        assert_eq!(read_within(1), Err("unpacked, it is over the limit of 1 MB".into()), "{name}");
        assert_eq!(read_within(10), Ok(()), "{name}");
    }
}

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    let expected = Ok(vec![("well, \"no\"".to_owned(), Some(0.5)), ("café".into(), None)]);
    for (name, text) in [
        ("a.csv", "text,my_score\n\"well, \"\"no\"\"\",0.5\ncafé,\n"),
        (
            "a.CSV",
            "\u{FEFF}Text;;\r\n;;\r\nMy Score;TEXT;\r\n0,5;\"well, \"\"no\"\"\";\r\n;;\r\nNA;café;\r\n",
        ),
        ("a.tsv", "My ratings, 2026\n\ntext\tmy-score\nwell, \"no\"\t50%\ntext\tmy-score\ncafé\n"),
        (
            "a.jsonl",
            "{\"Text\": \"well, \\\"no\\\"\", \"my_score\": \"0.5\"}\r\n\r\n{\"my_score\": null, \"text\": \"café\"}",
        ),
        ("a.json", "[{\"text\": \"well, \\\"no\\\"\", \"my_score\": 0.5}, \"café\"]"),
    ] {
        assert_eq!(read_rows(name, text), expected, "{text}");
    }
    let spreadsheet = "\u{FEFF}text\tmy_score\r\nwell, \"no\"\t0.5\r\ncafé\t\r\n";
    assert_eq!(
        read_rows("a.txt", spreadsheet.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()),
        expected
    );
    assert_eq!(read_rows("a.parquet", include_bytes!("../../../tests/fixtures/table.parquet")), expected);
}

#[test]
fn a_single_column_keeps_its_commas_and_quotes() {
    let expected = Ok(vec![("\"Well,\" he said".to_owned(), None), ("one, two".into(), None)]);
    assert_eq!(read_rows("a.csv", "text\n\"Well,\" he said\none, two\n"), expected);
    assert_eq!(read_rows("a.csv", "text\r\n\"\"\"Well,\"\" he said\"\r\n\"one, two\"\r\n"), expected);
    assert_eq!(read_rows("a.txt", "Text\r\n\"Well,\" he said\r\none, two"), expected);
    assert_eq!(read_rows("a.txt", "\"Well,\" he said\r\n\r\none, two"), expected);
}

#[test]
fn ambiguous_input_is_rejected_with_its_line_number() {
    for (name, text, cause) in [
        ("a.csv", "my_score,text\r\n0,a\r\n\r\n1,well, no\r\n", "line 4: it has 3 cells"),
        ("a.csv", "my_score,text\n0,\"a\n1,b\n", "line 2: a quote opens here"),
        ("a.csv", "text,my_score\na,50\n", "line 2: my_score is 50, but must be from 0 to 1"),
        ("a.csv", "text,Text\na,b\n", "two columns are called text"),
        ("a.csv", "words\na\n", "no column or field called text"),
        ("a.csv", "my_score,text\n0,\"Go,\" he said\n", "line 2: text follows a closing quote"),
        ("a.txt", "Here they are:\n```\na\n```", "line 2: it is a code fence"),
        ("a.xlsx", "text", "not readable as a spreadsheet"),
        ("a.csv", "text\n", "it has no rows"),
        ("a.jsonl", "{\"text\": \"a\"}\n{\"words\": \"a\"}", "row 2: it has no column or field called text"),
        ("a.jsonl", "{\"text\": \"a\"}\n{\"text\"", "line 2"),
        ("a.txt", "h\0i\0", "is not UTF-8 text"),
        ("a.parquet", "text", "not readable as Parquet"),
    ] {
        let message = read_rows(name, text).unwrap_err();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn parquet_is_limited_by_its_uncompressed_size() {
    let count_rows = |text: &str, row_count: usize| {
        let (file, mut rows) = (tempfile::tempfile().unwrap(), 0);
        let schema = parse_message_type("message table { required binary text (UTF8); }").unwrap();
        let mut writer = SerializedFileWriter::new(&file, schema.into(), Default::default()).unwrap();
        let mut group = writer.next_row_group().unwrap();
        let mut column = group.next_column().unwrap().unwrap();
        column.typed::<ByteArrayType>().write_batch(&vec![text.into(); row_count], None, None).unwrap();
        column.close().unwrap();
        group.close().unwrap();
        writer.close().unwrap();
        assert!(file.metadata().unwrap().len() < 20_000);
        let result = parquet_file::read_parquet(file, 1, &mut |_| {
            rows += 1;
            Ok(())
        });
        (rows, result)
    };
    let (long, size_error) = ("a".repeat(1000), Err("unpacked, it is over the limit of 1 MB".into()));
    assert_eq!(count_rows(&long, 1000), (1000, Ok(())));
    assert_eq!(count_rows(&long, 1001), (1000, size_error.clone()));
    assert_eq!(count_rows("", 1_000_001), (0, size_error));
}
