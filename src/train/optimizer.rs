//! Adam (Kingma and Ba, 2015) with clipped gradients. candle's own keeps its state private, so a
//! run could not resume from it.

use std::collections::HashMap;
use std::f64::consts::PI;

use candle_core::{Tensor, Var};

use super::Error;

const BETAS: [f64; 2] = [0.9, 0.999];
const MAX_GRADIENT_NORM: f64 = 1.0;
const WARMUP_FRACTION: f64 = 0.1;

pub struct Adam {
    pub step_count: usize,
    /// Each variable, with its first and second moment estimates.
    variables: Vec<[Var; 3]>,
}

/// The learning rate multiplier at `step`: linear warmup, then cosine decay.
pub fn compute_schedule_factor(step: usize, step_count: usize) -> f64 {
    match (step as f64 + 0.5) / step_count as f64 {
        early @ ..WARMUP_FRACTION => early / WARMUP_FRACTION,
        late => 0.5 + 0.5 * (PI * (late - WARMUP_FRACTION) / (1.0 - WARMUP_FRACTION)).cos(),
    }
}

impl Adam {
    pub fn new<'a>(tensors: impl Iterator<Item = &'a Tensor>) -> Result<Self, Error> {
        let create_zeros =
            |template: &Tensor| Var::zeros(template.shape(), template.dtype(), template.device());
        let variables = tensors
            .map(|tensor| Ok([Var::from_tensor(tensor)?, create_zeros(tensor)?, create_zeros(tensor)?]));
        Ok(Self { step_count: 0, variables: variables.collect::<Result<_, Error>>()? })
    }

    pub fn step(&mut self, loss: &Tensor, learning_rate: f64) -> Result<(), Error> {
        let gradient_store = loss.backward()?;
        let get_gradient = |[variable, ..]: &[Var; 3]| {
            gradient_store.get(variable).ok_or_else(|| candle_core::Error::msg("a variable has no gradient"))
        };
        let gradients: Vec<_> = self.variables.iter().map(get_gradient).collect::<Result<_, _>>()?;
        let squares = gradients.iter().map(|gradient| gradient.sqr()?.sum_all()?.to_scalar::<f32>());
        let norm = f64::from(squares.sum::<Result<f32, _>>()?).sqrt();
        if !norm.is_finite() {
            return Err(Error::Diverged);
        }
        self.step_count += 1;
        let [first_correction, second_correction] = BETAS.map(|beta| 1.0 - beta.powf(self.step_count as f64));
        for ([variable, first_moment, second_moment], gradient) in self.variables.iter().zip(gradients) {
            let gradient = (gradient * (MAX_GRADIENT_NORM / norm).min(1.0))?;
            let update_moment = |moment: &Var, new: &Tensor, beta: f64| {
                moment.set(&((moment.detach() * beta)? + (new * (1.0 - beta))?)?)
            };
            update_moment(first_moment, &gradient, BETAS[0])?;
            update_moment(second_moment, &gradient.sqr()?, BETAS[1])?;
            let update = ((first_moment.detach() * (learning_rate / first_correction))?
                / ((second_moment.detach() / second_correction)?.sqrt()? + 1e-8)?)?;
            variable.set(&(variable.detach() - update)?)?;
        }
        Ok(())
    }

    pub fn get_state(&self) -> Result<HashMap<String, Tensor>, Error> {
        let tensors = self
            .variables
            .iter()
            .flatten()
            .enumerate()
            .map(|(index, variable)| (index.to_string(), variable.detach()));
        Ok(tensors
            .chain([("steps".into(), Tensor::new(self.step_count as u32, &candle_core::Device::Cpu)?)])
            .collect())
    }

    pub fn restore(&mut self, state: &HashMap<String, Tensor>) -> Result<(), Error> {
        let get_tensor = |name: &str| {
            state.get(name).ok_or_else(|| candle_core::Error::msg("the checkpoint is incomplete; delete it"))
        };
        for (index, variable) in self.variables.iter().flatten().enumerate() {
            variable.set(&get_tensor(&index.to_string())?.to_device(variable.device())?)?;
        }
        self.step_count = get_tensor("steps")?.to_scalar::<u32>()? as usize;
        Ok(())
    }
}
