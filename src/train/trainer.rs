//! The training loop, with checkpoints and a validation split.

use std::path::Path;
use std::time::{Duration, Instant};

use candle_core::Tensor;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use serde::Serialize;

use super::optimizer::{self, Adam};
use super::output_directory::OutputDirectory;
use super::{Error, TrainingConfig};
use crate::checkpoint::adapter::LoraAdapter;
use crate::checkpoint::adapter::peft::PeftTaskType;
use crate::progress::ProgressReporter;

const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(20);
/// One example in this many is held out for validation.
const VALIDATION_DIVISOR: usize = 20;
const MAX_VALIDATION_EXAMPLES: usize = 1000;
const MIN_EXAMPLES: usize = 8;

/// A loss function, and metrics on the validation set.
pub trait Objective {
    type Example: Serialize;

    /// The mean loss over the batch's tokens or scores.
    fn compute_loss(&self, batch: &[&Self::Example]) -> Result<Tensor, Error>;
    /// The validation metrics, formatted for the log.
    fn evaluate(&self) -> Result<String, Error>;
}

/// Shuffles `examples`, and splits off the validation set.
pub fn split_validation<T>(
    examples: &mut Vec<T>,
    description: &'static str,
    rng: &mut StdRng,
) -> Result<Vec<T>, Error> {
    if examples.len() < MIN_EXAMPLES {
        return Err(Error::TooFewExamples { description, found: examples.len(), minimum: MIN_EXAMPLES });
    }
    examples.shuffle(rng);
    Ok(examples
        .split_off(examples.len() - (examples.len() / VALIDATION_DIVISOR).clamp(2, MAX_VALIDATION_EXAMPLES)))
}

pub struct Trainer<'a, O: Objective> {
    pub name: &'a str,
    pub objective: &'a O,
    pub examples: &'a [O::Example],
    /// Shares its variables with `objective`.
    pub adapter: LoraAdapter,
    pub task: PeftTaskType,
}

impl<O: Objective> Trainer<'_, O> {
    /// Resumes from any checkpoint in `output_directory`, with the same result as an uninterrupted run.
    pub fn train(
        mut self,
        config: &TrainingConfig,
        output_directory: &Path,
        reporter: &dyn ProgressReporter,
    ) -> Result<(), Error> {
        let Self { name, objective, examples, .. } = self;
        let Some(directory) = OutputDirectory::open(output_directory, config, examples)? else {
            reporter.log_message(format!("The {name} in {} is already trained.", output_directory.display()));
            return Ok(());
        };
        let mut adam = Adam::new(self.adapter.iter_tensors_mut().map(|tensor| &*tensor))?;
        if let Some(state) = directory.load_checkpoint()? {
            adam.restore(&state)?;
        }
        let batch_count = examples.len().div_ceil(config.batch_size);
        let (step_count, mut last_checkpoint) = (batch_count * config.epochs, Instant::now());
        let start = if adam.step_count == 0 {
            objective.evaluate()?
        } else {
            format!("resuming at step {}", adam.step_count)
        };
        reporter.log_message(format!(
            "The {name} learns from {} texts in {step_count} steps; {start}",
            examples.len()
        ));
        for epoch in adam.step_count / batch_count..config.epochs {
            let mut order: Vec<_> = examples.iter().collect();
            order.shuffle(&mut config.create_rng(2 + epoch as u64));
            for batch in order.chunks(config.batch_size).skip(adam.step_count % batch_count) {
                reporter.set_progress(&format!("Training the {name}"), adam.step_count, step_count);
                if let Err(error) = reporter.check_cancelled() {
                    directory.save_checkpoint(&adam.get_state()?)?;
                    return Err(error.into());
                }
                adam.step(
                    &objective.compute_loss(batch)?,
                    config.learning_rate * optimizer::compute_schedule_factor(adam.step_count, step_count),
                )?;
                if last_checkpoint.elapsed() > CHECKPOINT_INTERVAL {
                    directory.save_checkpoint(&adam.get_state()?)?;
                    last_checkpoint = Instant::now();
                }
            }
            reporter.log_message(format!("Epoch {}: {}", epoch + 1, objective.evaluate()?));
        }
        directory.write_adapter(self.adapter.serialize_files(self.task)?)
    }
}
