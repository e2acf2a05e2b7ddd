//! A mutated case file is either rejected, or can be browsed, decoded further and exported.

use std::sync::LazyLock;

use proptest::prelude::*;

use super::driver::{DISPLAY_OPTIONS, TestDriver};
use crate::case::{Case, Sequence, Side};
use crate::export::{ExportFormat, ExportJob, ExportSubject};
use crate::storage::cases;
use crate::testing;
use crate::testing::mutation::{copy_and_mutate, generate_mutations};
use crate::text::Mask;
use crate::tui::app::App;

/// A case that uses every part of the file format.
static CASE_BYTES: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut config = testing::build_config_with_experts("llama");
    (config.guidance.method, config.sampling.max_tokens) = (crate::guidance::Method::M1, 6);
    let mut driver =
        TestDriver::with_app((100, 30), |storage| App::new(Case::new(config), storage, DISPLAY_OPTIONS));
    let path = driver.directory.path().join("case.json");
    driver
        .send_keys_and_wait("")
        .send_keys_and_wait("#note\nw")
        .send_keys_and_wait("\x1baman\n")
        .send_keys_and_wait("↓f")
        .send_keys_and_wait("mwith exp\n")
        .send_keys_and_wait("mdexp\n");
    driver.send_keys(&format!("S{}\n", path.display()));
    std::fs::read(path).unwrap()
});

proptest! {
    #![proptest_config(testing::build_proptest_config(250))]

    #[test]
    fn a_mutated_case_never_panics(mutations in generate_mutations(), file_index: prop::sample::Index) {
        let original = tempfile::Builder::new().suffix(".json").tempfile().unwrap();
        std::fs::write(&original, &*CASE_BYTES).unwrap();
        let (_directory, mutated_path) = copy_and_mutate(&original, file_index, &mutations);
        let Ok((mut case, source)) = cases::resolve_case(mutated_path.as_ref()) else { return Ok(()) };
        for config in case.branches.clone().into_iter().map(|branch| branch.config).chain([case.config.clone()]) {
            let tree_id = case.get_or_insert_tree(&config.context);
            let node = Sequence::walk(&mut case[tree_id], &config, Side::Guided, None).last_node;
            for format in ExportFormat::ALL {
                let ablation = ExportSubject::Ablation(node, case[tree_id].labels.get_primary());
                for subject in [ExportSubject::Case(None), ExportSubject::Comparison(vec![config.clone()]), ablation] {
                    let job = ExportJob { format, config: config.clone(), subject, predictor: None };
                    prop_assert!(job.render(&mut case[tree_id], Mask(true), String::new).is_ok());
                }
            }
        }
        let mut driver = TestDriver::with_app((160, 60), |storage| App::from_source(case, source, storage, DISPLAY_OPTIONS));
        for keys in ["", "n↓↓", "b1\n", "w", "\x1bi\n", "b2\n→↓f", "=1\n"] {
            prop_assert!(driver.send_keys_and_wait(keys).render_text().contains("steerscope"));
        }
    }
}
