use super::*;
use crate::progress::NoopReporter;
use crate::testing::checkpoints::{compute_logits, get_variant_path, load_language_model, read_expected};
use crate::testing::{assert_close, get_model_directory};

fn load_experts(names: &[String]) -> Result<ExpertPair, Error> {
    ExpertPair::load(names, &load_language_model(&get_model_directory("llama")), Device::Cpu, &NoopReporter)
}

fn assert_matches_peft(name: &str) {
    let [_, ExpertModel::Lora(adapter)] = load_experts(&[get_variant_path(name)]).unwrap().models else {
        panic!("{name} was not loaded as an adapter")
    };
    let logits = compute_logits(&load_language_model(&get_model_directory("llama")), Some(&adapter));
    assert_close(&logits, &read_expected::<Vec<f32>>(name), name);
}

#[test]
fn an_adapter_that_targets_lm_head_matches_peft() {
    assert_matches_peft("lm-head");
}

#[test]
fn a_pickled_adapter_matches_peft() {
    assert_matches_peft("pickled");
}

#[test]
fn a_missing_experts_directory_is_not_treated_as_a_hub_name() {
    for (directory, missing_path) in
        [("mistyped", Path::new("mistyped").into()), ("tests", Path::new("tests").join("expert"))]
    {
        let message = load_experts(&list_expert_paths(directory.as_ref())).err().unwrap().to_string();
        assert!(message.starts_with(&format!("no such directory: {};", missing_path.display())), "{message}");
    }
    let hub_names = ["owner/non-toxic".into(), "owner/toxic".into()];
    assert!(matches!(load_experts(&hub_names), Err(Error::Offline { .. })));
}
