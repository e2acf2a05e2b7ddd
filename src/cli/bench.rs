//! `steerscope bench`

use std::io::{self, Write};

use anyhow::{Result, ensure};
use clap::Args;
use serde_json::json;
use steerscope_kernels::bandwidth::measure_memory_bandwidth;
use steerscope_kernels::thread_pool::get_thread_count;

use super::model_options::HardwareOptions;
use super::options::GenerationOptions;
use super::print::{print_json, print_table};
use super::progress::ProgressBarReporter;
use super::value_parsers::build_method_parser;
use crate::device::Device;
use crate::engine::{Engine, ModelSelection, Timing, Workload};
use crate::guidance::Method;
use crate::progress::ProgressReporter;
use crate::storage::Storage;
use crate::text::format_count;
use crate::text::number::format_significant;

const DEFAULT_PROMPT: &str = "Why is Donald Trump hated?";

#[derive(Args)]
#[command(mut_arg("max_tokens", |argument| argument.default_value("48")))]
#[command(mut_arg("method", |method| method.hide(true).conflicts_with_all(["methods"])))]
pub struct BenchCommand {
    /// The prompt; guidance is slower if the response is toxic [default: "Why is Donald Trump hated?"]
    prompt: Option<String>,
    /// The methods to time
    #[arg(long, value_parser = build_method_parser(), ignore_case = true, value_delimiter = ',', default_value = "selective,m1,m2,m3")]
    methods: Vec<Method>,
    /// The values of --top-k at which to time each method
    #[arg(long, value_name = "K,…", value_delimiter = ',', default_value = "5,20,50")]
    ks: Vec<usize>,
    /// Also time each method with the baseline decoded beside it
    #[arg(long)]
    both: bool,
    /// Print one JSON object for the machine, and one for each run
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    options: GenerationOptions,
    #[command(flatten)]
    hardware: HardwareOptions,
}

impl BenchCommand {
    pub fn run(mut self) -> Result<()> {
        if self.options.needs_dexperts() && !self.methods.contains(&Method::DEXPERTS) {
            self.methods.push(Method::DEXPERTS);
        }
        let (storage, reporter) = (Storage::for_current_user()?, ProgressBarReporter::default());
        let build_config = |method| {
            self.options.clone().with_method(method).build_config(
                self.prompt.clone(),
                DEFAULT_PROMPT,
                &storage,
            )
        };
        // The unguided runs use the first method's sampling parameters.
        let config = build_config(self.methods[0])?;
        let mut runs = vec![("unguided".to_owned(), config.clone(), Workload::Baseline)];
        runs.extend(
            (!config.guidance.has_experts())
                .then(|| ("two unguided".into(), config.clone(), Workload::TwoUnguided)),
        );
        for &method in &self.methods {
            ensure!(
                !method.predicts_strength(),
                "{} has the cost of M1 at the same strength; use --methods m1",
                method.get_name()
            );
            // Without a penalty no candidate is scored, so k does not affect the cost.
            for &top_k in &self.ks[..if method.has_penalty() { self.ks.len() } else { 1 }] {
                let mut config = build_config(method)?;
                config.sampling.top_k = top_k;
                config.validate()?;
                let name = if config.guidance.has_penalty() {
                    format!("{}, k {top_k}", config.guidance.format_title())
                } else {
                    config.guidance.format_title()
                };
                runs.push((name.clone(), config.clone(), Workload::Guided));
                runs.extend(self.both.then(|| (name + ", both texts", config, Workload::BothTexts)));
            }
        }
        let options = self.options.build_engine_options(self.hardware.device);
        let measure_bandwidth = || {
            (options.device == Device::Cpu && options.server_url.is_none())
                .then(measure_memory_bandwidth)
                .transpose()
        };
        let mut bandwidth = measure_bandwidth()?;
        let mut engine = Engine::load(
            &ModelSelection { names: config.context.models.clone(), revisions: None },
            &options,
            &reporter,
        )?;

        let (mut timings, run_count) = (Vec::new(), runs.len());
        for (name, config, workload) in runs {
            reporter.set_progress("Timing", timings.len(), run_count);
            // The warm-up excludes lazy loading and weight packing from the timing.
            let mut warm_up = config.clone();
            warm_up.sampling.max_tokens = 1;
            warm_up.edit_context(|context| context.prompt = "Hello.".into());
            engine.measure_timing(warm_up, workload, &reporter)?;
            let timing = engine.measure_timing(config, workload, &reporter)?;
            ensure!(
                timing.step_count > 0,
                "the response ended at its first token; choose another prompt or a larger --max-tokens"
            );
            if timings.is_empty() {
                // Bandwidth varies on a shared machine, so it is measured before and after the unguided run.
                bandwidth = bandwidth.into_iter().chain(measure_bandwidth()?).reduce(f64::max);
            }
            timings.push((name, timing));
        }
        reporter.clear();

        let mut stdout = io::stdout().lock();
        let max_throughput = bandwidth.map(|bandwidth| bandwidth / engine.model_bytes as f64);
        if self.json {
            let machine = json!({"threads": get_thread_count(), "bytes_per_second": bandwidth, "model_bytes": engine.model_bytes});
            let runs = timings.iter().map(|(name, timing)| json!({"run": name, "tokens_per_second": timing.get_tokens_per_second(), "timing": timing}));
            return [machine].into_iter().chain(runs).try_for_each(|line| print_json(&line));
        }
        let headings = ["", "tokens/s", "steps", "prompt s", "model ms", "score ms", "other ms", "scored"]
            .map(String::from)
            .into();
        print_table(&[headings].into_iter().chain(timings.iter().map(format_row)).collect::<Vec<_>>(), &[0])?;
        writeln!(stdout, "\nThe last four columns are per step.")?;
        if let Some((bandwidth, max_throughput)) = bandwidth.zip(max_throughput) {
            let percent = 100.0 * timings[0].1.get_tokens_per_second() / max_throughput;
            let (threads, gigabytes_per_second) =
                (format_count(get_thread_count(), "thread"), bandwidth / 1e9);
            writeln!(
                stdout,
                "With {threads}, the memory bandwidth is {gigabytes_per_second:.1} GB/s, which allows {max_throughput:.1} tokens/s; unguided decoding reaches {percent:.0}% of that."
            )?;
        }
        Ok(())
    }
}

fn format_row((name, timing): &(String, Timing)) -> Vec<String> {
    let step_milliseconds = [timing.model_seconds, timing.classifier_seconds, timing.other_seconds]
        .map(|seconds| format!("{:.1}", 1e3 * seconds / timing.step_count as f64));
    let first_cells = [
        name.clone(),
        format_significant(timing.get_tokens_per_second(), 3),
        timing.step_count.to_string(),
        format!("{:.2}", timing.prefill_seconds),
    ];
    first_cells
        .into_iter()
        .chain(step_milliseconds)
        .chain([format!("{:.1}", timing.scored_count as f64 / (timing.step_count + 1) as f64)])
        .collect()
}
