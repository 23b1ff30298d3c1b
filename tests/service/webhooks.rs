//! Webhooks, as a receiver on loopback gets them.

use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode, Uri};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::Value;

use super::{SCD1, with_table};
use crate::support::{PATIENCE, RUNTIME, Rig, assert_contains};

const SECRET: &str = "a shared key";

struct Inbox {
    host: String,
    calls: Receiver<(Uri, HeaderMap, String)>,
}

impl Inbox {
    /// Answers with `statuses`, and from then on with 200.
    fn answering(statuses: Vec<u16>) -> Self {
        let (sender, calls) = channel();
        let statuses = Arc::new(Mutex::new(statuses.into_iter()));
        let receiver = axum::Router::new().fallback(async move |uri: Uri, headers: HeaderMap, body: String| {
            sender.send((uri, headers, body)).ok();
            let status = statuses.lock().unwrap().next().unwrap_or(200);
            (StatusCode::from_u16(status).unwrap(), [("location", "/elsewhere")])
        });
        let socket = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let host = socket.local_addr().unwrap().to_string();
        RUNTIME.spawn(async { axum::serve(socket, receiver).await });
        Self { host, calls }
    }

    fn rig(&self) -> Rig {
        with_table(Rig::with(|launch| {
            launch.env("SILTLINE_WEBHOOK_HOSTS", &self.host).env("SILTLINE_WEBHOOK_SECRET", SECRET)
        }))
    }

    /// The next call's body, once its signature is checked.
    fn next(&self) -> Value {
        let (uri, headers, body) = self.calls.recv_timeout(PATIENCE).expect("a webhook");
        assert_eq!(uri.path(), "/hook");
        let header = |name: &str| headers[name].to_str().unwrap();
        let mut mac = Hmac::<sha2::Sha256>::new_from_slice(SECRET.as_bytes()).unwrap();
        mac.update(format!("{}.{body}", header("siltline-timestamp")).as_bytes());
        assert_eq!(header("siltline-signature"), format!("sha256={}", hex::encode(mac.finalize().into_bytes())));
        serde_json::from_str(&body).unwrap()
    }
}

#[test]
fn a_failure_is_reported_signed_and_without_row_values() {
    let inbox = Inbox::answering(vec![]);
    let rig = inbox.rig();
    rig.job("dim", &format!("target: {{strategy: scd1, key: [city]}}, notify: {{url: 'http://{}/hook'}}", inbox.host));
    rig.run("dim").succeeded();
    rig.source.exec("insert into t values (4, 'Oslo')");
    rig.run_with("dim", "dry_run: true").failed("duplicate_key");
    let run = rig.run("dim").failed("duplicate_key").says("Oslo");

    let call = inbox.next();
    assert!(call["event"] == "failed" && call["run"]["id"] == run.id(), "{call}");
    assert!(call["run"]["error"]["code"] == "duplicate_key" && !call.to_string().contains("Oslo"), "{call}");
    rig.warehouse.await_rows("select run_id from siltline.webhooks", &[]);
    assert!(inbox.calls.try_recv().is_err());
}

#[test]
fn a_webhook_is_retried_until_it_is_taken_and_follows_no_redirect() {
    let inbox = Inbox::answering(vec![307, 500]);
    let rig = inbox.rig();
    rig.job("dim", &format!("{SCD1}, notify: {{url: 'http://{}/hook', events: [succeeded]}}", inbox.host));
    let run = rig.run("dim").succeeded();
    for _ in 0..3 {
        assert_eq!(inbox.next()["run"], run.0);
    }
    rig.warehouse.await_rows("select run_id from siltline.webhooks", &[]);
}

#[test]
fn a_host_that_the_settings_do_not_allow_is_refused_when_saved_and_when_sent() {
    let [allowed, other] = [(); 2].map(|()| Inbox::answering(vec![]));
    let rig = allowed.rig();
    let notify = |url: &str| rig.try_job("dim", &format!("{SCD1}, notify: {{url: '{url}', events: [succeeded]}}"));
    for url in [format!("http://{}/hook", other.host), format!("ftp://{}/hook", allowed.host)] {
        assert_eq!(notify(&url).problem(422, "invalid_job")["field"], "notify.url");
    }
    notify(&format!("http://{}/hook", allowed.host)).ok();

    rig.kill();
    let stricter = rig.another().args(&["--webhook-hosts", &other.host, "--webhook-secret", SECRET]).start();
    stricter.run("dim").succeeded();
    crate::support::wait_until("the refusal", || stricter.logs().contains("allow no webhooks"));
    assert!(allowed.calls.try_recv().is_err());
    assert_contains(&rig.another().args(&["--webhook-hosts", &other.host]).refused(), "--webhook-secret");
}
