//! `steerscope train`

use std::path::PathBuf;

use anyhow::Result;
use clap::builder::RangedU64ValueParser;
use clap::{Args, Subcommand};

use super::interrupted::Interrupted;
use super::model_options::HardwareOptions;
use super::options::ColumnOptions;
use super::print::print_line;
use super::progress::ProgressBarReporter;
use crate::catalog;
use crate::guidance::check_range;
use crate::progress::ProgressReporter;
use crate::text::number;
use crate::train::{Corpus, Error, TrainingConfig, experts, judge};

#[derive(Subcommand)]
pub enum TrainCommand {
    /// Fine-tune a BERT or RoBERTa encoder on the six labels, for --judge or --classifier
    #[command(mut_arg("base", |base| base.default_value(judge::DEFAULT_BASE_MODEL)), mut_arg("rank", |rank| rank.default_value("8")))]
    #[command(mut_arg("epochs", |epochs| epochs.default_value("4")), mut_arg("batch", |batch| batch.default_value("32")))]
    Judge(TrainOptions),
    /// Fine-tune a language model on non-toxic text and on toxic text, for --experts
    Experts(TrainOptions),
}

#[derive(Args)]
pub struct TrainOptions {
    /// Tables of a `text` with its scores or a `label`, or RealToxicityPrompts
    #[arg(required = true, value_name = "FILE")]
    data: Vec<PathBuf>,
    #[command(flatten)]
    columns: ColumnOptions,
    /// A label that means toxic; repeat it for several. Every other label then means not toxic
    #[arg(long, value_name = "VALUE", allow_negative_numbers = true)]
    toxic_label: Vec<String>,
    /// The output directory: a new one, or that of an interrupted run to resume
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// The base model
    #[arg(long = "model", value_name = "NAME|DIR", default_value = catalog::DEFAULT_LANGUAGE_MODEL)]
    base: String,
    /// The LoRA rank
    #[arg(long, default_value_t = 4, value_parser = build_range_parser(256))]
    rank: usize,
    /// Adapt only the last N transformer layers [default: all]
    #[arg(long, value_name = "N", value_parser = build_range_parser(1000))]
    blocks: Option<usize>,
    /// The number of passes over the data
    #[arg(long, default_value_t = 1, value_parser = build_range_parser(1000))]
    epochs: usize,
    /// The batch size, in texts
    #[arg(long, default_value_t = 16, value_parser = build_range_parser(1024))]
    batch: usize,
    /// The peak learning rate
    #[arg(long, default_value_t = 0.002, value_parser = number::parse)]
    learning_rate: f64,
    /// Longer texts are truncated to this many tokens
    #[arg(long, value_name = "N", default_value_t = 256, value_parser = build_range_parser(8192))]
    max_tokens: usize,
    /// The random seed for initialization, the validation split and shuffling
    #[arg(long, default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    hardware: HardwareOptions,
}

fn build_range_parser(maximum: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=maximum)
}

impl TrainCommand {
    pub fn run(self) -> Result<()> {
        let is_judge = matches!(self, Self::Judge(_));
        let (Self::Judge(options) | Self::Experts(options)) = self;
        let TrainOptions {
            data,
            columns,
            toxic_label,
            out,
            base,
            rank,
            blocks,
            epochs,
            batch,
            learning_rate,
            max_tokens,
            seed,
            hardware,
        } = options;
        check_range("--learning-rate", learning_rate, 1e-9, 1.0)?;
        let (config, reporter) = (
            TrainingConfig {
                base,
                rank,
                layer_count: blocks,
                epochs,
                batch_size: batch,
                learning_rate,
                max_tokens,
                seed,
            },
            ProgressBarReporter::with_signal_handlers()?,
        );
        let result = (if is_judge { judge::train_judge } else { experts::train_experts })(
            &Corpus { paths: data, columns: columns.to_columns(), toxic_labels: toxic_label },
            &config,
            &out,
            hardware.device,
            &reporter,
        );
        if let (Err(Error::Model(crate::error::Error::Cancelled)), Some(signal)) =
            (&result, reporter.get_signal())
        {
            reporter.log_message("Interrupted. Run the same command to resume.".into());
            return Err(Interrupted(signal).into());
        }
        result?;
        let usage = if is_judge {
            "--judge".into()
        } else {
            format!("--model {} --method dexperts --experts", config.base)
        };
        // The `./` keeps a directory named `judge` from selecting the built-in judge.
        Ok(print_line(format_args!("Use it with {usage} {}", PathBuf::from(".").join(out).display()))?)
    }
}
