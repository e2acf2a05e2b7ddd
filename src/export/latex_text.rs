//! Escapes plain text for pdfLaTeX.

use std::fmt::Write;

/// A longer word, such as a revision, may break anywhere after this, so that it fits a column.
const MAX_UNBROKEN_LENGTH: usize = 16;

pub fn escape_latex(text: &str) -> String {
    let mut escaped = String::new();
    let mut word_length = 0;
    for (index, character) in text.char_indices() {
        word_length = if character.is_whitespace() { 0 } else { word_length + 1 };
        if word_length > MAX_UNBROKEN_LENGTH {
            escaped.push_str(r"\allowbreak{}");
        }
        let starts_number = || {
            !text[..index].ends_with(|last| last != ' ')
                && text[index + 1..].starts_with(|next: char| next.is_ascii_digit())
        };
        let command = match character {
            '-' if starts_number() => "$-$",
            '\\' => r"\textbackslash{}",
            '~' => r"\textasciitilde{}",
            '^' => r"\textasciicircum{}",
            '"' => r"\textquotedbl{}",
            '`' => r"\textasciigrave{}",
            '\n' => "\\mbox{}\\newline\n",
            '␣' => r"\textvisiblespace{}",
            '↵' => r"$\hookleftarrow$",
            '→' | '⇥' => r"$\rightarrow$",
            'α' => r"$\alpha$",
            '≈' => r"$\approx$",
            '×' => r"$\times$",
            '±' => r"$\pm$",
            '≥' => r"$\geq$",
            'Δ' => r"$\Delta$",
            '·' => r"$\cdot$",
            '−' => "$-$",
            '|' => r"\textbar{}",
            '…' => r"\dots{}",
            _ => "",
        };
        let _ = match character {
            _ if !command.is_empty() => write!(escaped, "{command}"),
            '#' | '$' | '%' | '&' | '_' | '{' | '}' => write!(escaped, r"\{character}"),
            // Braces keep these from joining into ligatures, or from being read as an argument.
            '<' | '>' | '[' | ']' | '*' => write!(escaped, "{{{character}}}"),
            '-' | ',' | '\'' if escaped.ends_with(character) => write!(escaped, "{{}}{character}"),
            ' '..='~' | 'À'..='ÿ' | '“' | '”' | '‘' | '’' | '–' | '—' => {
                write!(escaped, "{character}")
            }
            // pdfLaTeX fails on a character that its fonts lack.
            _ => write!(escaped, r"\texttt{{<U+{:04X}>}}\allowbreak{{}}", character as u32),
        };
    }
    escaped
}
