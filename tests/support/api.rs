//! A JSON client of one daemon.

use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant};

use reqwest::header::HeaderMap;
use serde_json::{Value, json};

use super::{PATIENCE, RUNTIME, Run, yaml};

const WAIT_SECONDS: u32 = 30;

static HTTP: LazyLock<reqwest::Client> = LazyLock::new(|| {
    let _context = RUNTIME.enter();
    let client = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
    client.pool_max_idle_per_host(0).timeout(PATIENCE * 2).build().unwrap()
});

/// Clones follow the daemon to its new port when it restarts.
#[derive(Clone, Default)]
pub struct Api {
    pub(super) url: Arc<Mutex<String>>,
    token: Option<String>,
    pub(super) patience: Option<Duration>,
}

impl Api {
    pub fn at(url: &str) -> Self {
        Self { url: Arc::new(Mutex::new(url.to_owned())), ..Self::default() }
    }

    /// Such as `http://127.0.0.1:40123`.
    pub fn url(&self) -> String {
        self.url.lock().unwrap().clone()
    }

    pub fn with_token(&self, token: &str) -> Self {
        Self { token: Some(token.to_owned()), ..self.clone() }
    }

    pub fn request(&self, method: &str, path: &str) -> Request {
        let request = HTTP.request(method.parse().unwrap(), format!("{}{path}", self.url()));
        Request(self.token.iter().fold(request, |request, token| request.bearer_auth(token)))
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Reply {
        self.request("GET", path).send()
    }

    #[track_caller]
    pub fn put(&self, path: &str, body: &Value) -> Reply {
        self.request("PUT", path).json(body).send()
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: &Value) -> Reply {
        self.request("POST", path).json(body).send()
    }

    #[track_caller]
    pub fn delete(&self, path: &str) -> Reply {
        self.request("DELETE", path).send()
    }

    #[track_caller]
    pub fn connection(&self, name: &str, url: &str) {
        self.put(&format!("/v1/connections/{name}"), &json!({"url": url})).ok();
    }

    /// Saves a job given as YAML. The source defaults to table `t` of connection `src`, the target's table to `name`.
    #[track_caller]
    pub fn try_job(&self, name: &str, definition: &str) -> Reply {
        let mut job = yaml(definition);
        let is_named = ["query", "files"].iter().any(|field| job["source"].get(field).is_some());
        let mut default = |part: &str, field: &str, value: &str| {
            if job[part].get(field).is_none() && !(is_named && (part, field) == ("source", "table")) {
                job[part][field] = value.into();
            }
        };
        default("source", "connection", "src");
        default("source", "table", "t");
        default("target", "table", name);
        self.put(&format!("/v1/jobs/{name}"), &job)
    }

    #[track_caller]
    pub fn job(&self, name: &str, definition: &str) {
        self.try_job(name, definition).ok();
    }

    /// Queues a run, with a request given as YAML, and returns its id.
    #[track_caller]
    pub fn queue(&self, job: &str, request: &str) -> i64 {
        Run(self.post(&format!("/v1/jobs/{job}/runs"), &yaml(request)).ok()).id()
    }

    /// Waits for the run to end, however it ends.
    #[track_caller]
    pub fn finished(&self, id: i64) -> Run {
        self.follow(self.get(&format!("/v1/runs/{id}?wait={WAIT_SECONDS}")))
    }

    #[track_caller]
    fn follow(&self, reply: Reply) -> Run {
        let (mut run, start) = (Run(reply.ok()), Instant::now());
        while matches!(run.status(), "queued" | "running") {
            assert!(start.elapsed() < self.patience.unwrap_or(PATIENCE), "the run did not finish: {}", run.0);
            run = Run(self.get(&format!("/v1/runs/{}?wait={WAIT_SECONDS}", run.id())).ok());
        }
        run
    }

    #[track_caller]
    pub fn run_with(&self, job: &str, request: &str) -> Run {
        self.follow(self.post(&format!("/v1/jobs/{job}/runs?wait={WAIT_SECONDS}"), &yaml(request)))
    }

    #[track_caller]
    pub fn run(&self, job: &str) -> Run {
        self.run_with(job, "")
    }

    /// `verb` is `erase` or `unerase`.
    #[track_caller]
    pub fn erase(&self, job: &str, verb: &str, request: &Value) -> Run {
        self.follow(self.post(&format!("/v1/jobs/{job}/{verb}?wait={WAIT_SECONDS}"), request))
    }

    #[track_caller]
    pub fn try_revert(&self, id: i64) -> Reply {
        self.post(&format!("/v1/runs/{id}/revert?wait={WAIT_SECONDS}"), &json!({}))
    }

    #[track_caller]
    pub fn revert(&self, id: i64) -> Run {
        self.follow(self.try_revert(id)).succeeded()
    }
}

pub struct Request(reqwest::RequestBuilder);

impl Request {
    pub fn header(self, name: &str, value: &str) -> Self {
        Self(self.0.header(name, value))
    }

    pub fn json(self, body: &Value) -> Self {
        Self(self.0.json(body))
    }

    pub fn body(self, content_type: &str, body: impl Into<Vec<u8>>) -> Self {
        Self(self.0.header("content-type", content_type).body(body.into()))
    }

    pub fn try_send(self) -> reqwest::Result<Reply> {
        RUNTIME.block_on(async {
            let reply = self.0.send().await?;
            Ok(Reply { status: reply.status().as_u16(), headers: reply.headers().clone(), text: reply.text().await? })
        })
    }

    #[track_caller]
    pub fn send(self) -> Reply {
        self.try_send().expect("a reply from the daemon")
    }
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Reply {
    /// The body, or null if that is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_default()
    }

    /// A header's value, or the empty string.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    /// Asserts a 2xx status, and gives the body.
    #[track_caller]
    pub fn ok(&self) -> Value {
        assert!((200..300).contains(&self.status), "{} {}", self.status, self.text);
        self.json()
    }

    /// The items of a list.
    #[track_caller]
    pub fn items(&self) -> Vec<Value> {
        self.ok()["items"].as_array().expect("a list").clone()
    }

    /// Asserts a problem document, and gives it.
    #[track_caller]
    pub fn problem(&self, status: u16, code: &str) -> Value {
        let problem = self.json();
        assert_eq!((self.status, problem["code"].as_str()), (status, Some(code)), "{}", self.text);
        problem
    }
}
