//! `e` exports the panel that is on screen.

use super::driver::TestDriver;

#[test]
fn each_panel_exports_its_own_contents() {
    for (keys, name, title) in [
        ("", "case", "# Case: "),
        ("C\n", "comparison", "# Comparison: "),
        ("s", "sweep", "# Sweep of the strength: "),
        ("w", "ablation", "# Words that drive insult: "),
        ("g", "chart", "# Scores along the texts: "),
    ] {
        let mut driver = TestDriver::with_finished_case(100, 30);
        let path = driver.directory.path().join("out.md");
        driver.send_keys_and_wait(keys).send_keys("emd\n").expect_text(&format!("Export the {name} as"));
        driver.send_keys_and_wait(&format!("{}{}\n", "⌫".repeat(60), path.display()));
        let document = std::fs::read_to_string(&path).unwrap();
        assert!(document.starts_with(title), "{document}");
    }
}
