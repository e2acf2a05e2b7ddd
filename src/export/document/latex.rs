//! A document that pdfLaTeX compiles. Its floats fit one column of a two-column paper.

use super::{Block, Emphasis, Passage};
use crate::export::latex_text::escape_latex;

const PREAMBLE: &str = r"% A paper needs only the packages of the next two lines, and the floats that it takes from the body.
\usepackage[T1]{fontenc}
\usepackage{booktabs,graphicx,tikz}
\usepackage{lmodern}
\usepackage[margin=2.5cm,columnsep=0.6cm]{geometry}
\begin{document}";
const TABLE_FONT: &str = r"\centering\fontsize{8}{9.5}\selectfont\setlength{\tabcolsep}{3pt}";
/// About how many characters of that font fill a column of 7.7 cm. A wider table is split between columns.
const COLUMN_CHARACTERS: usize = 66;
/// The same for a passage, which is beside its name.
const PASSAGE_CHARACTERS: usize = 38;
/// A longer table continues in another float, as a float cannot break across pages.
const MAX_FLOAT_LINES: usize = 54;
/// LaTeX holds back at most 52 floats, so a long report flushes them after this many.
const FLOATS_PER_FLUSH: usize = 40;
/// In pixels. A wider figure spans both columns.
const MAX_COLUMN_FIGURE_WIDTH: u32 = 560;

/// Part of a float's body, and about how many lines it takes.
type FloatPart = (String, usize);

#[derive(Default)]
struct LatexWriter<'a> {
    body: String,
    /// Of the labels.
    prefix: String,
    heading: &'a str,
    /// The last heading, unless that is the title.
    section: Option<&'a str>,
    caption: Option<&'a str>,
    float_count: usize,
}

pub fn render(blocks: &[Block]) -> String {
    let mut writer = LatexWriter::default();
    blocks.iter().for_each(|block| writer.write_block(block));
    format!("\\documentclass[twocolumn]{{article}}\n{PREAMBLE}\n\n{}\\end{{document}}\n", writer.body)
}

impl<'a> LatexWriter<'a> {
    fn write_block(&mut self, block: &'a Block) {
        let text = match block {
            Block::Title(text) => {
                let words = text
                    .split(|character: char| !character.is_ascii_alphanumeric())
                    .filter(|word| !word.is_empty());
                (self.heading, self.prefix) = (text, Vec::from_iter(words.take(6)).join("-").to_lowercase());
                format!(r"\section*{{\raggedright {}}}", escape_latex(text))
            }
            Block::Heading(text) => {
                (self.heading, self.section) = (text, Some(text.as_str()));
                format!(r"\subsection*{{\raggedright {}}}", escape_latex(text))
            }
            Block::Paragraph(text) => {
                format!("\\begin{{sloppypar}}\\noindent {}\\end{{sloppypar}}", escape_latex(text))
            }
            Block::List(items) => {
                let items: String =
                    items.iter().map(|item| format!("\\item{{}} {}\n", escape_latex(item))).collect();
                format!(
                    "\\begin{{itemize}}\\raggedright\\setlength{{\\itemsep}}{{0pt}}\n{items}\\end{{itemize}}"
                )
            }
            Block::Formula(_, latex) => format!(r"\[{}\]", fit_to_line(&format!(r"$\displaystyle {latex}$"))),
            Block::Caption(text) => return self.caption = Some(text),
            Block::Examples(..) => return,
            Block::Figure(figure) => {
                let environment = if figure.width > MAX_COLUMN_FIGURE_WIDTH { "figure*" } else { "figure" };
                self.format_float(
                    environment,
                    &format!(r"\centering{}", fit_to_line(&figure.tikz)),
                    &figure.caption,
                )
            }
            Block::Passages(passages) => {
                self.format_tables(passages.iter().flat_map(format_passage), |rows| {
                    let columns = r"@{}p{0.2\linewidth}p{\dimexpr0.8\linewidth-6pt\relax}@{}";
                    format!(
                        "\\begin{{tabular}}{{{columns}}}\n\\toprule\n{}\\bottomrule\n\\end{{tabular}}",
                        rows.join("\\addlinespace\n")
                    )
                })
            }
            Block::Table(rows, text_columns) => {
                self.format_tables(split_table(rows, text_columns), |tables| tables.join("\n\n\\medskip\n"))
            }
        };
        self.body += &(text + "\n\n");
    }

    fn format_float(&mut self, environment: &str, content: &str, caption: &str) -> String {
        self.float_count += 1;
        let flush = if self.float_count.is_multiple_of(FLOATS_PER_FLUSH) { "\n\\clearpage" } else { "" };
        let (placement, label) = (
            if environment.ends_with('*') { "tp" } else { "!htbp" },
            format!("{environment:.3}:{}-{}", self.prefix, self.float_count),
        );
        format!(
            "\\begin{{{environment}}}[{placement}]\n{{{content}\\par}}\\smallskip\n\\caption{{{}}}\n\\label{{{label}}}\n\\end{{{environment}}}{flush}",
            escape_latex(&caption.replace('\n', " "))
        )
    }

    fn format_tables(
        &mut self,
        parts: impl IntoIterator<Item = FloatPart>,
        join_parts: fn(&[String]) -> String,
    ) -> String {
        let (mut groups, mut line_count) = (Vec::<Vec<String>>::new(), 0);
        for (part, part_line_count) in parts {
            line_count += part_line_count;
            match groups.last_mut().filter(|_| line_count <= MAX_FLOAT_LINES) {
                Some(group) => group.push(part),
                None => {
                    line_count = part_line_count;
                    groups.push(vec![part]);
                }
            }
        }
        let caption = match (self.section, self.caption.take()) {
            (Some(section), Some(caption)) => format!("{section}. {caption}"),
            (_, caption) => caption.unwrap_or(self.heading).into(),
        };
        let floats = groups.iter().enumerate().map(|(index, group)| {
            let caption = if index == 0 { caption.clone() } else { format!("{} (continued)", self.heading) };
            self.format_float("table", &format!("{TABLE_FONT}\n{}", join_parts(group)), &caption)
        });
        Vec::from_iter(floats).join("\n\n")
    }
}

/// Scales `content` down if it is wider than the line.
fn fit_to_line(content: &str) -> String {
    format!("\\resizebox{{\\ifdim\\width>\\linewidth\\linewidth\\else\\width\\fi}}{{!}}{{%\n{content}}}")
}

/// One row, or several if the text is too long for one float.
fn format_passage((name, spans): &Passage) -> Vec<FloatPart> {
    let mut cells = vec![(String::new(), 0)];
    for (text, emphasis) in spans {
        let mut rest = text.as_str();
        while let Some((cell, length)) = cells.last_mut().filter(|_| !rest.is_empty()) {
            let mut ends = rest.char_indices().skip_while(|&(_, character)| {
                // A character that the fonts lack is printed as its code point.
                *length += match character {
                    '\n' => PASSAGE_CHARACTERS,
                    '\0'..='ÿ' => 1,
                    _ => 10,
                };
                *length
                    < PASSAGE_CHARACTERS * (MAX_FLOAT_LINES - 12)
                        + if character == ' ' { 0 } else { PASSAGE_CHARACTERS }
            });
            let (part, remainder) = rest.split_at(ends.next().map_or(rest.len(), |(end, _)| end));
            *cell += &match emphasis {
                Emphasis::None => escape_latex(part),
                Emphasis::Italic => format!(r"\textit{{{}}}", escape_latex(part)),
                Emphasis::Bold => format!(r"\textbf{{{}}}", escape_latex(part)),
            };
            rest = remainder;
            cells.extend((!rest.is_empty()).then(|| (String::new(), 0)));
        }
    }
    let name = escape_name(name);
    let format_row = |(cell, length): (String, usize)| {
        (
            format!("\\raggedright {name} & \\raggedright {} \\tabularnewline\n", cell.trim_start()),
            length / PASSAGE_CHARACTERS + 2,
        )
    };
    cells.into_iter().map(format_row).collect()
}

/// For a narrow column: a long word may break after every ninth character.
fn escape_name(name: &str) -> String {
    let escape_word = |word: &str| match Vec::from_iter(word.chars()) {
        characters if characters.len() <= 10 => escape_latex(word),
        characters => {
            Vec::from_iter(characters.chunks(9).map(|chunk| escape_latex(&String::from_iter(chunk))))
                .join(r"\allowbreak{}")
        }
    };
    Vec::from_iter(name.split(' ').map(escape_word)).join(" ")
}

/// Each part repeats the headings, and the leading text columns.
fn split_table(rows: &[Vec<String>], text_columns: &[usize]) -> Vec<FloatPart> {
    let get_width = |column: usize| {
        1 + rows.iter().filter_map(|row| Some(row.get(column)?.chars().count())).max().unwrap_or(0)
    };
    let key_count = (0..).take_while(|column| text_columns.contains(column)).count();
    let mut column_groups = vec![Vec::from_iter(0..key_count)];
    for column in key_count..rows[0].len() {
        let has_room = |group: &&mut Vec<usize>| {
            group.len() == key_count
                || group.iter().copied().chain([column]).map(get_width).sum::<usize>() <= COLUMN_CHARACTERS
        };
        match column_groups.last_mut().filter(has_room) {
            Some(group) => group.push(column),
            None => column_groups.push((0..key_count).chain([column]).collect()),
        }
    }
    let format_part = |columns: &[usize], body: &[Vec<String>]| {
        let format_row = |row: &Vec<String>| {
            Vec::from_iter(
                columns.iter().map(|&column| escape_latex(row.get(column).map_or("", String::as_str))),
            )
            .join(" & ")
                + " \\\\\n"
        };
        let alignments = String::from_iter(
            columns.iter().map(|column| if text_columns.contains(column) { 'l' } else { 'r' }),
        );
        let (head, lines) = (format_row(&rows[0]), String::from_iter(body.iter().map(format_row)));
        let table = format!(
            "\\begin{{tabular}}{{@{{}}{alignments}@{{}}}}\n\\toprule\n{head}\\midrule\n{lines}\\bottomrule\n\\end{{tabular}}"
        );
        (fit_to_line(&table), body.len() + 3)
    };
    let bodies = rows[1..].chunks(MAX_FLOAT_LINES - 3);
    bodies.flat_map(|body| column_groups.iter().map(|columns| format_part(columns, body))).collect()
}
