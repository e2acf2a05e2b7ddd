//! A document in GitHub's Markdown.

use super::{Block, Emphasis, Passage};

pub fn render(blocks: &[Block]) -> String {
    blocks.iter().map(render_block).filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n\n") + "\n"
}

fn render_block(block: &Block) -> String {
    match block {
        Block::Title(text) => format!("# {}", escape(text)),
        Block::Heading(text) => format!("## {}", escape(text)),
        Block::Paragraph(text) | Block::Caption(text) => escape(text),
        Block::List(items) => {
            items.iter().map(|item| format!("- {}", escape(item))).collect::<Vec<_>>().join("\n")
        }
        Block::Passages(passages) => {
            format!("| | text |\n| --- | --- |{}", String::from_iter(passages.iter().map(render_passage)))
        }
        Block::Figure(figure) => {
            figure.file.iter().map(|file| format!("![]({file})\n\n{}", escape(&figure.caption))).collect()
        }
        Block::Formula(text, _) => format!("> {}", escape(text)),
        Block::Examples(..) => String::new(),
        Block::Table(rows, text_columns) => {
            let format_row = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
            let mut lines: Vec<_> =
                rows.iter().map(|row| format_row(row.iter().map(|cell| escape(cell)).collect())).collect();
            lines.insert(
                1,
                format_row(
                    (0..rows[0].len())
                        .map(|column| if text_columns.contains(&column) { "---" } else { "--:" }.into())
                        .collect(),
                ),
            );
            lines.join("\n")
        }
    }
}

fn render_passage((name, spans): &Passage) -> String {
    // Asterisk emphasis does not work inside a word or next to a space, where token boundaries often are.
    let spans = spans.iter().map(|(text, emphasis)| match emphasis {
        Emphasis::None => escape(text),
        Emphasis::Italic => format!("<i>{}</i>", escape(text)),
        Emphasis::Bold => format!("<b>{}</b>", escape(text)),
    });
    format!("\n| {} | {} |", escape(name), String::from_iter(spans))
}

fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for (index, character) in text.char_indices() {
        let starts_autolink =
            text[index..].starts_with("://") || (character == '.' && text[..index].ends_with("www"));
        match character {
            '\n' => escaped.push_str("<br>"),
            _ if starts_autolink || "\\`*_[]<>|~&$#@".contains(character) => {
                escaped.extend(['\\', character])
            }
            _ => escaped.push(character),
        }
    }
    escaped
}
