//! A JSON server on a loopback port, which records its requests.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::Value;

#[derive(Clone, Default)]
pub struct MockRequest {
    pub path: String,
    pub authorization: Option<String>,
    pub body: Value,
    /// The number of earlier requests for the same path.
    pub index: usize,
}

/// The status and the body. `None` closes the connection without a response.
pub type MockResponse = Option<(u16, Value)>;

pub struct MockServer {
    pub url: String,
    requests: Arc<Mutex<Vec<MockRequest>>>,
}

impl MockServer {
    /// Handles one request at a time, until the test process exits.
    pub fn start(mut handler: impl FnMut(&MockRequest) -> MockResponse + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server =
            Self { url: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let requests = server.requests.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let Some(mut request) = read_request(&stream) else { continue };
                request.index =
                    requests.lock().unwrap().iter().filter(|other| other.path == request.path).count();
                requests.lock().unwrap().push(request.clone());
                if let Some((status, body)) = handler(&request) {
                    let body = body.to_string();
                    let headers = format!("Connection: close\r\nContent-Length: {}", body.len());
                    let _ = stream
                        .write_all(format!("HTTP/1.1 {status} Mock\r\n{headers}\r\n\r\n{body}").as_bytes());
                }
            }
        });
        server
    }

    pub fn list_requests(&self, path_prefix: &str) -> Vec<MockRequest> {
        let requests = self.requests.lock().unwrap();
        requests.iter().filter(|request| request.path.starts_with(path_prefix)).cloned().collect()
    }
}

fn read_request(stream: &TcpStream) -> Option<MockRequest> {
    let mut reader = BufReader::new(stream);
    let lines =
        Vec::from_iter(reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()));
    let get_header = |name: &str| {
        let mut headers = lines.iter().filter_map(|line| line.split_once(": "));
        headers.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.to_owned())
    };
    let mut body = vec![0; get_header("content-length").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body).ok()?;
    Some(MockRequest {
        path: lines.first()?.split(' ').nth(1)?.into(),
        authorization: get_header("authorization"),
        body: serde_json::from_slice(&body).unwrap_or_default(),
        index: 0,
    })
}
