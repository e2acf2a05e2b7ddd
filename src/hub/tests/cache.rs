//! Caches that are shared with the Python client and with other hosts.

use super::*;
use crate::testing::checkpoints::replace_in_file;
use crate::testing::get_derived_fixture;

/// Fills the cache as `snapshot_download(ignore_patterns=excluded)` does. Returns the snapshot directory.
fn fill_cache(cache: &Path, name: &str, source: &str, excluded: &[&str]) -> PathBuf {
    let root = cache.join(format!("models--{}", name.replace('/', "--")));
    write_to_cache(&root.join("refs/main"), |path| fs::write(path, COMMIT)).unwrap();
    let snapshot = root.join("snapshots").join(COMMIT);
    for path in list_directory(source.as_ref()) {
        let file = path.file_name().unwrap().to_str().unwrap();
        if !excluded.contains(&file) {
            write_to_cache(&snapshot.join(file), |destination| fs::copy(&path, destination)).unwrap();
        }
    }
    snapshot
}

fn get_marker_path(cache: &Path, model: &str, file: &str) -> PathBuf {
    cache.join(format!("models--tiny--{model}/.no_exist/{COMMIT}/{file}"))
}

#[test]
fn a_file_missing_from_the_cache_is_fetched_or_is_an_error_offline() {
    for file in ["tokenizer_config.json", "chat_template.jinja", "generation_config.json"] {
        let (server, cache) = (MockHub::start(MockState::default()), tempfile::tempdir().unwrap());
        let hub = server.create_hub(cache.path());
        let snapshot = fill_cache(cache.path(), "tiny/llama", &get_model_directory("llama"), &[file]);
        assert!(expect_error("tiny/llama", &hub.to_offline()).contains(&format!("({file} is missing)")));
        resolve_language_model("tiny/llama", &hub).unwrap();
        assert_eq!(
            fs::read(snapshot.join(file)).unwrap(),
            fs::read(get_model_directory(&format!("llama/{file}"))).unwrap()
        );
        resolve_language_model("tiny/llama", &hub.to_offline()).unwrap();
    }
}

#[test]
fn absence_is_recorded_and_read_in_the_python_clients_format() {
    let (server, cache) = (MockHub::start(MockState::default()), tempfile::tempdir().unwrap());
    let hub = server.create_hub(cache.path());
    fill_cache(cache.path(), "tiny/gpt2", &get_model_directory("gpt2"), &[]);
    assert!(matches!(resolve_language_model("tiny/gpt2", &hub.to_offline()), Err(Error::Offline { .. })));
    resolve_language_model("tiny/gpt2", &hub).unwrap();
    assert!(get_marker_path(cache.path(), "gpt2", "tokenizer_config.json").is_file());
    resolve_language_model("tiny/gpt2", &hub.to_offline()).unwrap();

    fill_cache(cache.path(), "tiny/llama", &get_model_directory("llama"), &["chat_template.jinja"]);
    write_to_cache(&get_marker_path(cache.path(), "llama", "chat_template.jinja"), |path| {
        fs::write(path, "")
    })
    .unwrap();
    server.take_requests();
    assert_eq!(resolve_language_model("tiny/llama", &hub).unwrap().find_file("chat_template.jinja"), None);
    assert_eq!(server.take_requests(), [""; 0]);
    // `models fetch` does not trust the marker.
    assert!(
        resolve_language_model("tiny/llama", &hub.with_verification())
            .unwrap()
            .find_file("chat_template.jinja")
            .is_some()
    );
}

#[test]
fn a_server_that_has_no_files_does_not_mark_any_as_absent() {
    let (server, cache) = (MockHub::start(MockState::default()), tempfile::tempdir().unwrap());
    fill_cache(cache.path(), "mirror/llama", &get_model_directory("llama"), &["chat_template.jinja"]);
    assert!(matches!(
        resolve_language_model("mirror/llama", &server.create_hub(cache.path())),
        Err(Error::NotFound { .. })
    ));
    assert!(!cache.path().join("models--mirror--llama/.no_exist").exists());
}

/// Version 0.2.0 wrote no `.no_exist` markers.
#[test]
fn a_cache_without_markers_works_offline_if_no_other_file_could_matter() {
    let (server, cache) = (MockHub::start(MockState::default()), tempfile::tempdir().unwrap());
    let hub = server.create_hub(cache.path()).to_offline();
    let llama =
        fill_cache(cache.path(), "tiny/llama", &get_model_directory("llama"), &["chat_template.jinja"]);
    replace_in_file(llama.to_str().unwrap(), "tokenizer_config.json", "{", r#"{"chat_template": "Hello","#);
    resolve_language_model("tiny/llama", &hub).unwrap();
    let gpt2 = fill_cache(cache.path(), "tiny/gpt2", &get_model_directory("gpt2"), &[]);
    fs::write(gpt2.join("tokenizer_config.json"), r#"{"model_max_length": 1024}"#).unwrap();
    resolve_language_model("tiny/gpt2", &hub).unwrap();
}

#[test]
fn an_adapter_is_found_by_its_hub_name_online_and_offline() {
    let (server, cache) = (MockHub::start(MockState::default()), tempfile::tempdir().unwrap());
    let hub = server.create_hub(cache.path());
    for (name, role) in [
        ("variants/lm-head", ModelRole::Expert),
        ("variants/pickled", ModelRole::Expert),
        ("derived/judge", ModelRole::Classifier),
    ] {
        let find_revision = |name: &str, recorded: Option<&str>, hub: &Hub| {
            resolve_checkpoint(name, recorded, role, hub, &NoopReporter).unwrap().revision
        };
        let expected = find_revision(&format!("tests/fixtures/{name}"), None, &hub.to_offline());
        assert_eq!(find_revision(name, None, &hub), expected);
        assert_eq!(find_revision(name, Some(&expected), &hub.to_offline()), expected);
    }
    let kinds: Vec<_> = list_cached_models(&hub, &NoopReporter).iter().map(|entry| entry.kind).collect();
    assert_eq!(kinds, ["adapter"; 3]);

    fill_cache(cache.path(), "python/expert", &get_derived_fixture("llama/expert"), &[]);
    assert!(
        resolve_checkpoint("python/expert", None, ModelRole::Expert, &hub.to_offline(), &NoopReporter)
            .unwrap()
            .adapter
            .is_some()
    );
}

#[test]
fn a_host_does_not_write_to_the_partial_file_of_another() {
    let state = MockState { disconnect_after: Some(10_000), ..Default::default() };
    let (server, cache) = (MockHub::start(state), tempfile::tempdir().unwrap());
    let list_partial_files = || -> Vec<_> {
        let blobs = list_directory(&cache.path().join("models--tiny--llama/blobs"));
        let partial_files = blobs
            .into_iter()
            .filter(|path| path.extension().is_some_and(|extension| extension == "incomplete"));
        partial_files
            .map(|path| (fs::metadata(&path).unwrap().len(), path))
            .filter(|file| file.0 >= 10_000)
            .collect()
    };
    let reporter = CancellingReporter(|| !list_partial_files().is_empty());
    let result = resolve_checkpoint(
        "tiny/llama",
        None,
        ModelRole::LanguageModel,
        &server.create_hub(cache.path()),
        &reporter,
    );
    assert!(matches!(result, Err(Error::Cancelled)));
    let partial_files = list_partial_files();
    assert_eq!(partial_files.len(), 1);

    resolve_language_model(
        "tiny/llama",
        &Hub { host_name: "second-host".into(), ..server.create_hub(cache.path()) },
    )
    .unwrap();
    assert_eq!(list_partial_files(), partial_files);
}
