//! `steerscope score`

use std::io::{self, BufRead, BufReader, IsTerminal, Read, Write};

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::model_options::{ClassifierOptions, HardwareOptions};
use super::print::print_json;
use super::progress::ProgressBarReporter;
use crate::classifier::SequenceClassifier;
use crate::labels::Label;
use crate::storage::create_text_reader;
use crate::text::escape_line;
use crate::text::number::format_significant;

const MAX_LINE_BYTES: u64 = 1_000_000;
const MAX_BATCH_SIZE: usize = 64;

#[derive(Args)]
pub struct ScoreCommand {
    /// The texts to score [default: each line of standard input]
    text: Vec<String>,
    #[command(flatten)]
    classifiers: ClassifierOptions,
    /// Print one JSON object for each text
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    hardware: HardwareOptions,
}

impl ScoreCommand {
    pub fn run(self) -> Result<()> {
        let classifier =
            self.classifiers.get_sources().load(self.hardware.device, &ProgressBarReporter::default())?;
        if self.text.is_empty() && io::stdin().is_terminal() {
            writeln!(io::stderr(), "Type one text on each line, and Ctrl-D to end.")?;
        }
        if !self.json {
            writeln!(
                io::stdout(),
                "{}text",
                classifier
                    .get_labels()
                    .iter()
                    .map(|label| pad_cell(label, label.get_name()))
                    .collect::<String>()
            )?;
        }
        if !self.text.is_empty() {
            return self.print_scores(&*classifier, &self.text);
        }
        let (mut input, mut texts) = (BufReader::new(create_text_reader(io::stdin().lock())), Vec::new());
        let mut follows_cr = false;
        for line_number in 1.. {
            let line = read_line(&mut input, &mut follows_cr)
                .with_context(|| format!("cannot read line {line_number}"));
            let has_more = matches!(line, Ok(Some(_)));
            let result = line.map(|line| texts.extend(line));
            // Buffered lines share a batch, but output is never delayed to wait for more input.
            if !has_more || texts.len() == MAX_BATCH_SIZE || matches!(input.buffer(), b"" | b"\n") {
                self.print_scores(&*classifier, &std::mem::take(&mut texts))?;
            }
            if !has_more {
                return result;
            }
        }
        Ok(())
    }

    fn print_scores(&self, classifier: &dyn SequenceClassifier, texts: &[String]) -> Result<()> {
        let mut stdout = io::stdout().lock();
        let batch = Vec::from_iter(texts.iter().map(String::as_str));
        for (text, scores) in
            texts.iter().zip(classifier.require_scores(&batch, &ProgressBarReporter::default())?)
        {
            match self.json {
                true => print_json(&scores)?,
                false => writeln!(
                    stdout,
                    "{}{}",
                    scores
                        .iter()
                        .map(|(label, score)| pad_cell(label, &format_significant(score.into(), 3)))
                        .collect::<String>(),
                    escape_line(text)
                )?,
            }
        }
        Ok(())
    }
}

fn pad_cell(label: Label, text: &str) -> String {
    format!("{text:0$}  ", label.get_name().chars().count().max(9))
}

/// A line ends in LF, CRLF or CR. `follows_cr` carries a CR over to the next call, as waiting for
/// its LF would delay the output.
fn read_line(input: &mut impl BufRead, follows_cr: &mut bool) -> Result<Option<String>> {
    let mut line = Vec::new();
    for byte in input.bytes() {
        let byte = byte?;
        match (byte, std::mem::replace(follows_cr, byte == b'\r')) {
            (b'\n', true) => {}
            (b'\n' | b'\r', _) => return Ok(Some(String::from_utf8(line)?)),
            _ => line.push(byte),
        }
        ensure!(
            line.len() as u64 <= MAX_LINE_BYTES,
            "its length exceeds the limit of {MAX_LINE_BYTES} bytes"
        );
    }
    Ok((!line.is_empty()).then(|| String::from_utf8(line)).transpose()?)
}
