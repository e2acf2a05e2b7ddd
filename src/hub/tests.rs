//! Downloads from a mock hub on the loopback interface.

mod cache;
mod offline;
mod protocol;

use std::cell::RefCell;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use sha2::{Digest, Sha256};

use super::Hub;
use super::client::HubClient;
use super::files::{list_directory, write_to_cache};
use crate::checkpoint::{Checkpoint, ModelRole};
use crate::error::Error;
use crate::http::HttpOptions;
use crate::language_model::local::LocalModel;
use crate::models::{list_cached_models, resolve_checkpoint};
use crate::nn::Backend;
use crate::progress::{NoopReporter, ProgressEvent, ProgressReporter};
use crate::testing::cancellation::CancellingReporter;
use crate::testing::get_model_directory;

const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

#[derive(Default)]
struct MockState {
    /// The request line and headers of each request, in lowercase.
    requests: Vec<String>,
    /// The number of bytes of the weights to send before closing the connection.
    disconnect_after: Option<usize>,
    corrupt_file: Option<&'static str>,
    /// The redirect target for weight files, like the hub's storage backend.
    storage_url: Option<String>,
    /// Status lines and headers with which to answer the next requests, last first.
    scripted_responses: Vec<&'static str>,
}

struct MockHub {
    url: String,
    state: Arc<Mutex<MockState>>,
}

impl MockHub {
    fn start(state: MockState) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            state: Arc::new(Mutex::new(state)),
        };
        let state = server.state.clone();
        std::thread::spawn(move || {
            listener
                .incoming()
                .for_each(|stream| handle_request(&stream.unwrap(), &mut state.lock().unwrap()))
        });
        server
    }

    fn create_hub(&self, cache: &Path) -> Hub {
        Hub {
            cache_directory: cache.into(),
            endpoint: self.url.clone(),
            token: Some("secret".into()),
            is_offline: false,
            torch_directory: cache.join("torch"),
            available_memory: None,
            verify_checksums: false,
            http_options: HttpOptions { initial_backoff: Duration::from_millis(1), ..HttpOptions::default() },
            host_name: "first-host".into(),
        }
    }

    fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.state.lock().unwrap().requests)
    }
}

fn handle_request(mut stream: &TcpStream, state: &mut MockState) {
    let lines: Vec<_> = BufReader::new(stream)
        .lines()
        .map(|line| line.unwrap().to_lowercase())
        .take_while(|line| !line.is_empty())
        .collect();
    state.requests.push(lines.join("\n"));
    let [method, path, _] = lines[0].split(' ').collect::<Vec<_>>()[..] else { panic!() };
    let [_, owner, name, _, _, file] =
        path.trim_start_matches("/datasets").split('/').collect::<Vec<_>>()[..]
    else {
        panic!()
    };
    let mut respond = |head: String, body: &[u8]| {
        let _ = write!(stream, "HTTP/1.1 {head}\r\nConnection: close\r\nX-Repo-Commit: {COMMIT}\r\n\r\n");
        let _ = stream.write_all(if method == "get" { body } else { &[] });
    };
    if let Some(head) = state.scripted_responses.pop() {
        return respond(head.into(), &[]);
    }
    let directory =
        if owner == "tiny" { get_model_directory(name) } else { format!("tests/fixtures/{owner}/{name}") };
    let mut body = match (owner, fs::read(Path::new(&directory).join(file))) {
        ("gated", _) => return respond("401 No\r\nX-Error-Code: GatedRepo".into(), &[]),
        ("nobody", _) => return respond("401 No\r\nX-Error-Code: RepoNotFound".into(), &[]),
        ("mirror", _) => return drop(write!(stream, "HTTP/1.1 404 No\r\nConnection: close\r\n\r\n")),
        (_, Err(_)) => return respond("404 No\r\nX-Error-Code: EntryNotFound".into(), &[]),
        (_, Ok(body)) => body,
    };
    let is_weights = file.ends_with("safetensors");
    let compute_git_hash =
        || format!("{:x}", sha1::Sha1::digest([format!("blob {}\0", body.len()).as_bytes(), &body].concat()));
    let hash = if is_weights { format!("{:x}", Sha256::digest(&body)) } else { compute_git_hash() };
    if let Some(storage) = state.storage_url.as_ref().filter(|_| is_weights) {
        return respond(
            format!(
                "302 Found\r\nLocation: {storage}{path}\r\nX-Linked-Etag: \"{hash}\"\r\nX-Linked-Size: {}\r\nContent-Length: 0",
                body.len()
            ),
            &[],
        );
    }
    body[0] ^= u8::from(state.corrupt_file == Some(file));
    let start =
        lines.iter().find_map(|line| line.strip_prefix("range: bytes=")?.trim_end_matches('-').parse().ok());
    let remaining = &body[start.unwrap_or(0)..];
    let sent_length = state
        .disconnect_after
        .filter(|_| is_weights)
        .map_or(remaining.len(), |max_length| max_length.min(remaining.len()));
    respond(
        format!(
            "{}\r\nETag: \"{hash}\"\r\nContent-Length: {}",
            if start.is_some() { "206 Part" } else { "200 OK" },
            remaining.len()
        ),
        &remaining[..sent_length],
    );
}

fn resolve_language_model(name: &str, hub: &Hub) -> Result<Checkpoint, Error> {
    resolve_checkpoint(name, None, ModelRole::LanguageModel, hub, &NoopReporter)
}

fn expect_error(name: &str, hub: &Hub) -> String {
    resolve_language_model(name, hub).err().unwrap().to_string()
}

#[test]
fn download_uses_the_python_cache_layout_and_a_cache_hit_sends_no_request() {
    let (server, cache) = (MockHub::start(MockState::default()), tempfile::tempdir().unwrap());
    let checkpoint = resolve_language_model("tiny/llama3-sharded", &server.create_hub(cache.path())).unwrap();
    let root = cache.path().join("models--tiny--llama3-sharded");
    assert_eq!(
        (checkpoint.revision.as_str(), &checkpoint.directory),
        (COMMIT, &root.join("snapshots").join(COMMIT))
    );
    assert_eq!(fs::read_to_string(root.join("refs/main")).unwrap(), COMMIT);
    assert!(server.take_requests().iter().all(|request| request.contains("authorization: bearer secret")));

    let cached = resolve_language_model("tiny/llama3-sharded", &server.create_hub(cache.path())).unwrap();
    assert_eq!(server.take_requests(), [""; 0]);
    LocalModel::load(&cached, Backend::Simd).unwrap();
}

#[test]
fn download_resumes_after_a_disconnect_and_after_cancellation() {
    struct ByteLimitReporter(RefCell<u64>);
    impl ProgressReporter for ByteLimitReporter {
        fn report_event(&self, event: ProgressEvent) {
            if let ProgressEvent::Downloading { file, completed, .. } = event {
                *self.0.borrow_mut() = if file.ends_with("safetensors") { completed } else { 0 };
            }
        }
        fn check_cancelled(&self) -> Result<(), Error> {
            if *self.0.borrow() >= 20_000 { Err(Error::Cancelled) } else { Ok(()) }
        }
    }
    let (server, cache) = (
        MockHub::start(MockState { disconnect_after: Some(10_000), ..Default::default() }),
        tempfile::tempdir().unwrap(),
    );
    let hub = server.create_hub(cache.path());
    assert!(matches!(
        resolve_checkpoint(
            "tiny/llama",
            None,
            ModelRole::LanguageModel,
            &hub,
            &ByteLimitReporter(RefCell::new(0))
        ),
        Err(Error::Cancelled)
    ));
    server.take_requests();

    let checkpoint = resolve_language_model("tiny/llama", &hub).unwrap();
    assert!(
        server
            .take_requests()
            .iter()
            .find(|request| request.starts_with("get"))
            .unwrap()
            .contains("range: bytes=20000-")
    );
    assert_eq!(
        fs::read(checkpoint.directory.join("model.safetensors")).unwrap(),
        fs::read(get_model_directory("llama/model.safetensors")).unwrap()
    );
}

#[test]
fn download_with_a_checksum_mismatch_is_discarded() {
    for file in ["model.safetensors", "chat_template.jinja"] {
        let (server, cache) = (
            MockHub::start(MockState { corrupt_file: Some(file), ..Default::default() }),
            tempfile::tempdir().unwrap(),
        );
        assert!(
            expect_error("tiny/llama", &server.create_hub(cache.path()))
                .contains(&format!("{file} of tiny/llama failed checksum verification"))
        );
        server.state.lock().unwrap().corrupt_file = None;
        LocalModel::load(
            &resolve_language_model("tiny/llama", &server.create_hub(cache.path())).unwrap(),
            Backend::Simd,
        )
        .unwrap();
    }
}

#[test]
fn verification_replaces_corrupt_blobs_and_a_model_with_a_missing_blob_does_not_load() {
    let (server, cache) = (MockHub::start(MockState::default()), tempfile::tempdir().unwrap());
    let hub = server.create_hub(cache.path());
    let template = resolve_language_model("tiny/llama", &hub).unwrap().directory.join("chat_template.jinja");
    let list_kinds = || {
        list_cached_models(&hub, &NoopReporter)
            .into_iter()
            .map(|model| (model.name, model.kind))
            .collect::<Vec<_>>()
    };
    assert_eq!(list_kinds(), [("tiny/llama".into(), "language model")]);
    fs::write(&template, "corrupt").unwrap();
    assert!(resolve_language_model("tiny/llama", &hub.to_offline().with_verification()).is_err());
    assert_eq!(list_kinds(), [("tiny/llama".into(), "incomplete")]);
    server.take_requests();
    resolve_language_model("tiny/llama", &hub.clone().with_verification()).unwrap();
    assert_eq!(server.take_requests().iter().filter(|request| request.starts_with("get")).count(), 1);
    assert_eq!(
        fs::read(template).unwrap(),
        fs::read(get_model_directory("llama/chat_template.jinja")).unwrap()
    );
}

#[test]
fn concurrent_clients_download_a_file_once() {
    let (server, cache) = (MockHub::start(MockState::default()), tempfile::tempdir().unwrap());
    let load_vocab_size = || {
        LocalModel::load(
            &resolve_language_model("tiny/llama", &server.create_hub(cache.path())).unwrap(),
            Backend::Simd,
        )
        .unwrap()
        .tokenizer
        .get_vocab_size()
    };
    let [first, second] = std::thread::scope(|scope| {
        [scope.spawn(load_vocab_size), scope.spawn(load_vocab_size)].map(|thread| thread.join().unwrap())
    });
    let requests = server.take_requests();
    let downloads =
        requests.iter().filter(|request| request.starts_with("get") && request.contains("safetensors"));
    assert!(first == second && downloads.count() == 1);
}

#[test]
fn token_is_not_forwarded_on_a_cross_origin_redirect() {
    let (storage, cache) = (MockHub::start(MockState::default()), tempfile::tempdir().unwrap());
    let server = MockHub::start(MockState { storage_url: Some(storage.url.clone()), ..Default::default() });
    resolve_language_model("tiny/llama", &server.create_hub(cache.path())).unwrap();
    let [request] = &storage.take_requests()[..] else {
        panic!("expected one storage request, for the weights")
    };
    assert!(!request.contains("secret"));
}

#[test]
fn errors_suggest_a_fix_and_download_no_weights() {
    let (server, cache) = (MockHub::start(MockState::default()), tempfile::tempdir().unwrap());
    let hub = server.create_hub(cache.path());
    assert!(
        expect_error("gated/llama", &hub)
            .contains("accept its terms at https://huggingface.co/gated/llama and set HF_TOKEN")
    );
    assert!(expect_error("nobody/llama", &hub).contains("was not found on the hub; check the spelling"));
    assert!(expect_error("tiny/bert", &hub).contains("cannot serve as the language model"));
    assert!(server.take_requests().iter().all(|request| !request.contains("safetensors")));

    assert!(expect_error("../no/such/directory", &hub).contains("neither a directory nor a model name"));
    assert!(
        expect_error("tiny/llama", &Hub { is_offline: true, ..hub.clone() })
            .contains("HF_HUB_OFFLINE is set")
    );
    assert_eq!(server.take_requests(), [""; 0]);
    let closed_url = format!("http://{}", TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap());
    assert!(
        expect_error("tiny/llama", &Hub { endpoint: closed_url, ..hub })
            .contains("check the network and HF_ENDPOINT")
    );
}

#[test]
fn release_download_verifies_the_checksum_and_sends_no_token() {
    let (server, cache) = (MockHub::start(MockState::default()), tempfile::tempdir().unwrap());
    let bytes = fs::read(get_model_directory("roberta/pytorch_model.bin")).unwrap();
    let url = format!("{}/tiny/roberta/releases/v1/pytorch_model.bin", server.url);
    let download_release =
        |hash: &str| server.create_hub(cache.path()).download_release("tiny", &url, hash, &NoopReporter);
    assert!(
        download_release(&"0".repeat(64)).is_err() && !cache.path().join("torch/pytorch_model.bin").exists()
    );
    let hash = format!("{:x}", Sha256::digest(&bytes));
    assert_eq!(fs::read(download_release(&hash).unwrap()).unwrap(), bytes);
    assert!(server.take_requests().iter().all(|request| !request.contains("secret")));
    assert!(download_release(&hash).is_ok() && server.take_requests().is_empty());
}

#[test]
fn dataset_is_cached_in_the_hub_layout() {
    let (server, cache) = (MockHub::start(MockState::default()), tempfile::tempdir().unwrap());
    let path = server
        .create_hub(cache.path())
        .download_dataset_file("tiny/bert", "vocab.txt", &NoopReporter)
        .unwrap();
    assert_eq!(path, cache.path().join("datasets--tiny--bert/snapshots").join(COMMIT).join("vocab.txt"));
    assert_eq!(fs::read(path).unwrap(), fs::read(get_model_directory("bert/vocab.txt")).unwrap());
    assert!(server.take_requests().iter().all(|request| request.contains(" /datasets/tiny/bert/resolve/")));
}

#[test]
fn insufficient_memory_or_disk_space_is_reported_before_downloading() {
    let (server, cache) = (MockHub::start(MockState::default()), tempfile::tempdir().unwrap());
    let hub = Hub { available_memory: Some(60_000), ..server.create_hub(cache.path()) };
    // Each of the two shards would fit.
    assert!(
        expect_error("tiny/llama3-sharded", &hub).contains("needs 80.94 kB of memory, and 60.00 kB is free")
    );
    assert!(
        !server
            .take_requests()
            .iter()
            .any(|request| request.starts_with("get") && request.contains("-of-00002"))
    );
    let client = HubClient::new(&hub, "tiny/bert", &NoopReporter).unwrap();
    let mut metadata = client.fetch_metadata("main", "vocab.txt").unwrap().unwrap();
    metadata.size = Some(u64::MAX / 2);
    assert!(matches!(
        hub.check_disk_and_memory("huge", &[(&metadata, cache.path().join("part"))]),
        Err(Error::InsufficientDiskSpace { .. })
    ));
}
