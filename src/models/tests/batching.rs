//! The batched backend, which a GPU uses, on candle's CPU device.

use candle_core::Tensor;

use super::*;
use crate::checkpoint::adapter::LoraAdapter;

const BATCHED: Backend = Backend::Candle(candle_core::Device::Cpu, DType::F32);

fn generate_tokens(count: usize, stride: u32) -> Vec<TokenId> {
    (0..count as u32).map(|index| TokenId((3 + index * stride) % 300)).collect()
}

#[test]
fn pooled_forks_match_uncached_logits_as_the_pool_grows_and_slots_are_reused() {
    let (decoder, reference) =
        (load_language_model("qwen3", BATCHED).decoder, load_language_model("qwen3", Backend::Simd).decoder);
    let parent_tokens = generate_tokens(90, 7);
    let (fork_tokens, unrelated_tokens) =
        ([&parent_tokens[..21], &[TokenId(5), TokenId(6)]].concat(), generate_tokens(40, 11));

    let mut parent = SequenceCache::default();
    compute_logits(&decoder, &parent_tokens[..89], &mut parent);
    let (mut fork, mut short_fork) = (parent.fork(21), parent.fork(30));
    // This releases the parent's last 59 slots, but not those that it shares with the forks.
    drop(parent);
    let batch = decoder.compute_logits(&mut [
        SequenceInput { tokens: &unrelated_tokens, cache: &mut SequenceCache::default(), adapter: None },
        SequenceInput { tokens: &fork_tokens[21..], cache: &mut fork, adapter: None },
        SequenceInput { tokens: &parent_tokens[30..], cache: &mut short_fork, adapter: None },
    ]);
    let expected = [&unrelated_tokens, &fork_tokens, &parent_tokens]
        .map(|tokens| compute_logits(&reference, tokens, &mut SequenceCache::default()));
    assert_close(&batch.unwrap().to_vec2().unwrap().concat(), &expected.concat(), "the batch");
}

/// candle numbers its tensors in order, and each operation creates at least one.
fn count_tensors_created(operation: impl FnOnce()) -> usize {
    let get_next_id = || {
        let id = format!("{:?}", Tensor::new(0u8, &candle_core::Device::Cpu).unwrap().id());
        id.trim_matches(|character: char| !character.is_ascii_digit()).parse::<usize>().unwrap()
    };
    let first_id = get_next_id();
    operation();
    get_next_id() - first_id - 1
}

#[test]
fn operation_count_per_step_is_independent_of_batch_size() {
    // The tensor counter is global, so the measurement needs a process with no other tests in it.
    const CHILD_VARIABLE: &str = "STEERSCOPE_ISOLATED_TEST";
    if std::env::var_os(CHILD_VARIABLE).is_none() {
        let mut command = std::process::Command::new(std::env::current_exe().unwrap());
        let output =
            command.args(["--exact", std::thread::current().name().unwrap()]).env(CHILD_VARIABLE, "1");
        let stdout = String::from_utf8(output.output().unwrap().stdout).unwrap();
        return assert!(stdout.contains("1 passed"), "{stdout}");
    }
    let (decoder, classifier) =
        (load_language_model("llama", BATCHED).decoder, load_classifier("bert", BATCHED));
    let adapter = LoraAdapter::load(get_derived_fixture("llama/expert").as_ref()).unwrap();
    let count_operations = |batch_size: usize| {
        let mut caches: Vec<_> = (0..batch_size).map(|_| SequenceCache::default()).collect();
        for (index, cache) in caches.iter_mut().enumerate() {
            compute_logits(&decoder, &generate_tokens(2 + index % 5, 7), cache);
        }
        let inputs = caches.iter_mut().enumerate().map(|(index, cache)| SequenceInput {
            tokens: &[TokenId(9)],
            cache,
            adapter: (index >= batch_size / 2).then_some(&adapter),
        });
        let texts: Vec<_> = (0..batch_size).map(|index| "man ".repeat(1 + index % 7)).collect();
        let mut inputs: Vec<_> = inputs.collect();
        [
            count_tensors_created(|| drop(decoder.compute_logits(&mut inputs).unwrap())),
            count_tensors_created(|| drop(classifier.score_texts(&texts).unwrap())),
        ]
    };
    // The first run grows the pool.
    count_operations(64);
    let baseline_counts = count_operations(4);
    assert!(baseline_counts.iter().all(|&count| count > 50), "{baseline_counts:?}");
    assert_eq!([count_operations(20), count_operations(64)], [baseline_counts; 2]);
}
