//! Talk with a daemon.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use reqwest::{Method, Request, RequestBuilder, Response};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use url::{Host, Url};

use super::output::Output;
use crate::api::Problem;
use crate::error::{Code, Error};
use crate::service::jobs::JobView;
use crate::service::page::Page;
use crate::service::project::Mistake;
use crate::spec::Roster;
use crate::wire::roots;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Long enough for a daemon that the same script has just started to take its port.
const START_PATIENCE: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[command(next_help_heading = "Talking to the daemon")]
pub struct Remote {
    /// Where the daemon is
    #[arg(long, env = "SILTLINE_URL", default_value = "http://127.0.0.1:7420", hide_env_values = true)]
    pub url: String,
    /// A token, if the daemon asks for one. Prefer the variable, which other users cannot see
    #[arg(long, env = "SILTLINE_TOKEN", hide_env_values = true)]
    pub token: Option<SecretString>,
    #[command(flatten)]
    pub output: Output,
}

pub struct Client {
    http: reqwest::Client,
    base: Url,
    token: Option<SecretString>,
    pub output: Output,
}

impl Client {
    pub fn new(Remote { url, token, output }: Remote) -> Result<Self> {
        let base = Url::parse(url.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let base = base.context("SILTLINE_URL or --url must look like http://127.0.0.1:7420")?;
        let is_local = match base.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            host => host == Some(Host::Domain("localhost")),
        };
        let http = reqwest::Client::builder().connect_timeout(CONNECT_TIMEOUT).tls_certs_only(roots::for_https());
        let http = if is_local { http.no_proxy() } else { http }.build()?;
        Ok(Self { http, base, token: token.filter(|token| !token.expose_secret().is_empty()), output })
    }

    /// `path` follows `/v1`. Each part is encoded, so a name stays one part.
    pub fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let mut url = self.base.clone();
        url.path_segments_mut().expect("an HTTP URL has a path").pop_if_empty().push("v1").extend(path);
        let request = self.http.request(method, url);
        self.token.iter().fold(request, |request, token| request.bearer_auth(token.expose_secret().trim()))
    }

    pub fn get(&self, path: &[&str]) -> RequestBuilder {
        self.request(Method::GET, path)
    }

    pub fn post(&self, path: &[&str]) -> RequestBuilder {
        self.request(Method::POST, path)
    }

    pub fn put(&self, path: &[&str]) -> RequestBuilder {
        self.request(Method::PUT, path)
    }

    /// A job that `is_passed_over` is picked only by its name.
    pub async fn select(&self, selectors: &[String], is_passed_over: fn(&JobView) -> bool) -> Result<Vec<JobView>> {
        let jobs = self.jobs().await?;
        let views: HashMap<_, _> = jobs.iter().map(|job| (&*job.name, job)).collect();
        let roster = Roster::new(jobs.iter().map(|job| (&*job.name, &job.definition)));
        let picked = roster.select(selectors, |name| is_passed_over(views[name]))?;
        Ok(picked.into_iter().map(|(name, _)| views[name].clone()).collect())
    }

    pub async fn jobs(&self) -> Result<Vec<JobView>> {
        Ok(self.get(&["jobs"]).reply::<Page<JobView>>().await?.items)
    }
}

/// What a daemon has found wrong in a project.
#[derive(Debug)]
pub struct Mistakes(pub Vec<Mistake>);

impl std::fmt::Display for Mistakes {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("the project was refused")
    }
}

impl std::error::Error for Mistakes {}

pub trait Exchange {
    /// A problem document becomes an [`Error`], or its [`Mistakes`].
    async fn reply<T: DeserializeOwned>(self) -> Result<T>;
}

impl Exchange for RequestBuilder {
    async fn reply<T: DeserializeOwned>(self) -> Result<T> {
        let (http, request) = self.build_split();
        let request = request?;
        let daemon = request.url().origin().ascii_serialization();
        let reply = match send(&http, request).await {
            Ok(reply) => reply,
            Err(fault) => bail!(
                "no daemon answers at {daemon} ({}). Start one with `siltline serve`, or set SILTLINE_URL",
                anyhow::Error::new(fault.without_url()).root_cause()
            ),
        };
        let (status, body) = (reply.status(), reply.bytes().await?);
        if let Ok(Problem { code, detail, hint, field, mistakes, .. }) = serde_json::from_slice(&body) {
            ensure!(mistakes.is_empty(), Mistakes(mistakes));
            let hint =
                if code == Code::Unauthorized { Some("Set SILTLINE_TOKEN to a valid token.".into()) } else { hint };
            return Err(Error { hint, field, ..Error::new(code, detail) }.into());
        }
        ensure!(status.is_success(), "{daemon} answered {status}, and not as siltline does");
        serde_json::from_slice(if body.is_empty() { b"null" } else { &body })
            .with_context(|| format!("the answer of {daemon} is not one of siltline {}", env!("CARGO_PKG_VERSION")))
    }
}

async fn send(http: &reqwest::Client, request: Request) -> reqwest::Result<Response> {
    let start = Instant::now();
    loop {
        match http.execute(request.try_clone().expect("no body is a stream")).await {
            Err(fault) if fault.is_connect() && start.elapsed() < START_PATIENCE => {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
            outcome => return outcome,
        }
    }
}
