//! Where events go, by the variables that OpenLineage's own clients read.

use anyhow::{Context, Result, ensure};
use reqwest::header::HeaderValue;
use secrecy::{ExposeSecret, SecretString};
use url::Url;

#[derive(clap::Args)]
pub struct LineageSettings {
    /// The collector that OpenLineage events go to. Without it none are made
    #[arg(long, env = "OPENLINEAGE_URL", value_name = "URL", hide_env_values = true)]
    openlineage_url: Option<SecretString>,
    /// The path beneath that URL
    #[arg(long, env = "OPENLINEAGE_ENDPOINT", default_value = USUAL_ENDPOINT, value_name = "PATH")]
    openlineage_endpoint: String,
    /// Sent to the collector as a bearer token
    #[arg(long, env = "OPENLINEAGE_API_KEY", value_name = "SECRET", hide_env_values = true)]
    openlineage_api_key: Option<SecretString>,
    /// The namespace of the events' jobs
    #[arg(long, env = "OPENLINEAGE_NAMESPACE", default_value = USUAL_NAMESPACE, value_name = "NAME")]
    openlineage_namespace: String,
    /// With `true`, no events are made, whatever the URL
    #[arg(long, env = "OPENLINEAGE_DISABLED", default_value = "false", value_name = "BOOL")]
    openlineage_disabled: String,
}

const USUAL_ENDPOINT: &str = "api/v1/lineage";
const USUAL_NAMESPACE: &str = "default";

#[derive(Clone)]
pub struct Collector {
    /// It may hold a login.
    pub(super) url: Url,
    pub(super) authorization: Option<HeaderValue>,
    pub(super) namespace: String,
}

impl std::fmt::Debug for Collector {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Collector").field("namespace", &self.namespace).finish_non_exhaustive()
    }
}

/// A template that has nothing to put in a variable leaves it empty.
fn given(text: &str) -> Option<&str> {
    Some(text.trim()).filter(|text| !text.is_empty())
}

impl LineageSettings {
    /// No error quotes the URL or the key.
    pub fn collector(&self) -> Result<Option<Collector>> {
        let is_disabled = self.openlineage_disabled.trim().eq_ignore_ascii_case("true");
        let url = self.openlineage_url.as_ref().and_then(|url| given(url.expose_secret()));
        let Some(url) = url.filter(|_| !is_disabled) else { return Ok(None) };
        let base = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut base = base.context("OPENLINEAGE_URL must be an http:// or https:// URL")?;
        base.set_path(&format!("{}/", base.path().trim_end_matches('/')));
        let url = base.join(given(&self.openlineage_endpoint).unwrap_or(USUAL_ENDPOINT)).ok();
        let mut url = url.filter(|url| url.origin() == base.origin()).context("OPENLINEAGE_ENDPOINT must be a path")?;
        if url.query().is_none() {
            url.set_query(base.query());
        }
        let key = self.openlineage_api_key.as_ref().and_then(|key| given(key.expose_secret()));
        ensure!(key.is_none() || url.password().is_none(), "give OPENLINEAGE_API_KEY or a login in the URL, not both");
        let authorization = key.map(|key| HeaderValue::try_from(format!("Bearer {key}"))).transpose();
        let mut authorization = authorization.context("OPENLINEAGE_API_KEY holds a control character")?;
        authorization.iter_mut().for_each(|header| header.set_sensitive(true));
        let namespace = given(&self.openlineage_namespace).unwrap_or(USUAL_NAMESPACE).to_owned();
        Ok(Some(Collector { url, authorization, namespace }))
    }
}
