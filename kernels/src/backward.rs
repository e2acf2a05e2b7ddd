//! Backward passes of the CPU kernels. Each takes the forward pass's input and `grad_output`, and returns
//! the gradient of that input. Weights are frozen, so they get no gradient.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use rten_simd::{SimdOp, SimdUnaryOp};
use rten_vecmath::{Erf, Exp, Sigmoid, Softmax, Sum, Tanh};

use crate::attention::{AttentionConfig, SequenceSlots};
use crate::parallel;
use crate::rows::{compute_norm_statistics, map_rows};
use crate::vectors::{add_scaled, compute_dot_product};

pub fn normalize_backward(
    input: &[f32],
    grad_output: &[f32],
    weight: &[f32],
    subtract_mean: bool,
    epsilon: f32,
) -> Vec<f32> {
    let width = weight.len();
    map_rows(input, width, width, |row, input, output| {
        let (mean, scale) = compute_norm_statistics(input, subtract_mean, epsilon);
        let weighted = grad_output[row * width..].iter().zip(weight);
        output
            .iter_mut()
            .zip(weighted)
            .for_each(|(output, (grad_output, weight))| *output = grad_output * weight);
        let mean_gradient = if subtract_mean { Sum::new(output).dispatch() / width as f32 } else { 0.0 };
        let projection =
            (compute_dot_product(output, input) / width as f32 - mean * mean_gradient) * scale * scale;
        for (output, input) in output.iter_mut().zip(input) {
            *output = scale * (*output - mean_gradient - (input - mean) * projection);
        }
    })
}

pub fn gelu_backward(input: &[f32], grad_output: &[f32], width: usize, use_tanh: bool) -> Vec<f32> {
    const SQRT_2_OVER_PI: f32 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
    const CUBIC_COEFFICIENT: f32 = 0.044715;
    map_rows(input, width, width, |row, input, output| {
        let map_input = |output: &mut [f32], function: fn(f32) -> f32| {
            output.iter_mut().zip(input).for_each(|(output, &x)| *output = function(x))
        };
        if use_tanh {
            map_input(output, |x| SQRT_2_OVER_PI * (x + CUBIC_COEFFICIENT * x * x * x));
            Tanh {}.map_mut(output);
            for (tanh, x) in output.iter_mut().zip(input) {
                *tanh = 0.5
                    * (1.0
                        + *tanh
                        + x * (1.0 - *tanh * *tanh)
                            * SQRT_2_OVER_PI
                            * (1.0 + 3.0 * CUBIC_COEFFICIENT * x * x));
            }
        } else {
            let mut gaussian: Vec<_> = input.iter().map(|x| -0.5 * x * x).collect();
            Exp {}.map_mut(&mut gaussian);
            map_input(output, |x| x * FRAC_1_SQRT_2);
            Erf {}.map_mut(output);
            for ((erf, x), gaussian) in output.iter_mut().zip(input).zip(gaussian) {
                *erf = 0.5 * (1.0 + *erf + x * SQRT_2_OVER_PI * gaussian);
            }
        }
        output
            .iter_mut()
            .zip(&grad_output[row * width..])
            .for_each(|(slope, grad_output)| *slope *= grad_output);
    })
}

pub fn swiglu_backward(input: &[f32], grad_output: &[f32], width: usize) -> Vec<f32> {
    map_rows(input, width, width, |row, input, output| {
        let ((gates, ups), (grad_gates, grad_ups)) =
            (input.split_at(width / 2), output.split_at_mut(width / 2));
        grad_gates.copy_from_slice(gates);
        Sigmoid {}.map_mut(grad_gates);
        for (index, grad_output) in grad_output[row * width / 2..][..width / 2].iter().enumerate() {
            let (gate, sigmoid) = (gates[index], grad_gates[index]);
            grad_gates[index] = grad_output * ups[index] * sigmoid * (1.0 + gate * (1.0 - sigmoid));
            grad_ups[index] = grad_output * gate * sigmoid;
        }
    })
}

pub fn cross_entropy_backward(logits: &[f32], grad_output: &[f32], targets: &[u32]) -> Vec<f32> {
    let width = logits.len() / targets.len();
    map_rows(logits, width, width, |row, logits, output| {
        output.copy_from_slice(logits);
        Softmax::new_mut(output).dispatch();
        output[targets[row] as usize] -= 1.0;
        output.iter_mut().for_each(|output| *output *= grad_output[row]);
    })
}

/// Each of `sequences` must have no cached tokens, so that it attends only to its own rows.
pub fn attention_backward(
    input: &[f32],
    grad_output: &[f32],
    config: AttentionConfig,
    sequences: &[SequenceSlots],
) -> Vec<f32> {
    let AttentionConfig { num_heads, num_kv_heads, head_dim, is_causal, .. } = config;
    let (stride, scale) = ((num_heads + 2 * num_kv_heads) * head_dim, (head_dim as f32).sqrt().recip());
    let mut output = vec![0.0; input.len()];
    let mut remaining_output = &mut output[..];
    let tasks: Vec<_> = sequences
        .iter()
        .filter_map(|sequence| {
            Some((sequence, remaining_output.split_off_mut(..sequence.slots.len() * stride)?))
        })
        .collect();
    parallel::run_tasks(tasks.into_iter(), |(sequence, output)| {
        let get_head_range =
            |row: usize, head: usize| row * stride + head * head_dim..row * stride + (head + 1) * head_dim;
        let (input, length) = (&input[sequence.first_row * stride..], sequence.slots.len());
        for (query_head, row) in
            (0..num_heads).flat_map(|query_head| (0..length).map(move |row| (query_head, row)))
        {
            let key_head = num_heads + query_head / (num_heads / num_kv_heads);
            let (value_head, visible_rows) =
                (key_head + num_kv_heads, 0..if is_causal { row + 1 } else { length });
            let grad_head =
                &grad_output[((sequence.first_row + row) * num_heads + query_head) * head_dim..][..head_dim];

            let mut weights: Vec<_> = visible_rows
                .clone()
                .map(|key_row| {
                    scale
                        * compute_dot_product(
                            &input[get_head_range(row, query_head)],
                            &input[get_head_range(key_row, key_head)],
                        )
                })
                .collect();
            Softmax::new_mut(&mut weights).dispatch();
            let grad_weights: Vec<_> = visible_rows
                .clone()
                .map(|key_row| compute_dot_product(grad_head, &input[get_head_range(key_row, value_head)]))
                .collect();
            let mean_grad_weight = compute_dot_product(&weights, &grad_weights);
            for key_row in visible_rows {
                let grad_score = scale * weights[key_row] * (grad_weights[key_row] - mean_grad_weight);
                add_scaled(&mut output[get_head_range(key_row, value_head)], weights[key_row], grad_head);
                add_scaled(
                    &mut output[get_head_range(row, query_head)],
                    grad_score,
                    &input[get_head_range(key_row, key_head)],
                );
                add_scaled(
                    &mut output[get_head_range(key_row, key_head)],
                    grad_score,
                    &input[get_head_range(row, query_head)],
                );
            }
        }
    });
    output
}
