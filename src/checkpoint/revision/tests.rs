use std::fs;

use super::*;
use crate::checkpoint::ModelRole;
use crate::device::Device;
use crate::hub::Hub;
use crate::models::resolve_checkpoint;
use crate::progress::NoopReporter;
use crate::testing::{get_model_directory, mutation};

fn find_revision(name: &str, recorded: Option<&str>, role: ModelRole) -> Result<String, Error> {
    resolve_checkpoint(name, recorded, role, &Hub::from_environment(Device::Cpu), &NoopReporter)
        .map(|checkpoint| checkpoint.revision)
}

#[test]
fn revisions_recorded_by_0_2_0_still_identify_their_checkpoints() {
    // Printed by `steerscope generate --json` of version 0.2.0.
    for (path, role, recorded) in [
        ("models/llama", ModelRole::LanguageModel, "folder-86f3eed893e6e026.a662d40e"),
        ("models/llama3-sharded", ModelRole::LanguageModel, "folder-3d70e459b72989f7.a662d40e"),
        ("models/gpt2", ModelRole::LanguageModel, "folder-182d841fc00e020b.cddc4dc1"),
        ("derived/qwen3.gguf", ModelRole::LanguageModel, "folder-c5fc91c3ebf4d6a1"),
        ("models/qwen2", ModelRole::Expert, "folder-259ef8ef5a5a922e"),
        ("models/bert", ModelRole::Classifier, "folder-ac7ac94b6f74cc4a.cda83ae5"),
        ("models/roberta", ModelRole::Classifier, "folder-43c7f534891be599.bd0fdef7"),
        ("derived/judge", ModelRole::Classifier, "folder-43c7f534891be599+f48d148b00d9444e"),
        ("derived/unbiased.ckpt", ModelRole::Classifier, "folder-54b1179555123ae7"),
    ] {
        let name = format!("tests/fixtures/{path}");
        let current = find_revision(&name, None, role).unwrap();
        assert_ne!(current, recorded);
        assert_eq!(to_legacy_revision(&current), recorded);
        for revision in [recorded, &current] {
            assert_eq!(find_revision(&name, Some(revision), role).unwrap(), current);
        }
    }
}

#[test]
fn the_current_revision_format_is_stable() {
    let revision = find_revision(&get_model_directory("llama"), None, ModelRole::LanguageModel).unwrap();
    assert_eq!(revision, "folder-86f3eed893e6e026.a662d40e-e6498cc2d638fea5");
}

#[test]
fn a_weight_outside_the_sampled_ranges_changes_the_revision() {
    let (_directory, name) = mutation::copy_to_temporary_directory(get_model_directory("bert"));
    let path = format!("{name}/model.safetensors");
    // The samples cover every byte of a file below 1 MB.
    let mut bytes = fs::read(&path).unwrap();
    bytes.resize(4 << 20, 0);
    fs::write(&path, &bytes).unwrap();
    let original = find_revision(&name, None, ModelRole::Classifier).unwrap();
    for index in [bytes.len() / 2 + 5000, bytes.len() - 1] {
        let mut modified = bytes.clone();
        modified[index] = 1;
        fs::write(&path, modified).unwrap();
        let current = find_revision(&name, None, ModelRole::Classifier).unwrap();
        assert_ne!(current, original);
        assert_eq!(to_legacy_revision(&current), to_legacy_revision(&original));
        let result = find_revision(&name, Some(&original), ModelRole::Classifier);
        assert!(matches!(result, Err(Error::RevisionMismatch { .. })));
    }
}

#[test]
fn only_older_formats_of_the_same_revision_match() {
    for (recorded, current, expected) in [
        ("folder-aa", "folder-aa.bb-cc", true),
        ("folder-aa.bb", "folder-aa.bb-cc", true),
        ("folder-aa+folder-dd", "folder-aa-cc+folder-dd-ee", true),
        ("none+folder-dd", "none+folder-dd-ee", true),
        ("folder-aa.00", "folder-aa.bb-cc", false),
        ("folder-aa.bb-00", "folder-aa.bb-cc", false),
        ("folder-aa+00", "folder-aa-cc+ff", false),
        ("v1", "v1.0-rc", false),
    ] {
        assert_eq!(matches_revision(recorded, current), expected, "{recorded} and {current}");
    }
}
