//! Where files are: a folder of the daemon's machine, or a place in a bucket.

use std::path::PathBuf;

use percent_encoding::percent_decode_str;
use url::Url;

use super::url::{HIDDEN, invalid};
use crate::error::Result;

/// Not `Debug`, because it may hold a secret.
pub enum Location {
    Folder(PathBuf),
    Bucket(Bucket),
}

#[derive(Default)]
pub struct Bucket {
    pub name: String,
    /// Empty, or ends with `/`.
    pub prefix: String,
    pub endpoint: Option<String>,
    pub region: Option<String>,
    pub key_id: Option<String>,
    pub secret: Option<String>,
    pub token: Option<String>,
}

impl Location {
    pub fn is_meant(text: &str) -> bool {
        text.trim().split_once(':').is_some_and(|(scheme, _)| ["file", "s3"].contains(&&*scheme.to_lowercase()))
    }

    /// No error quotes the text, which may hold a secret.
    pub fn parse(text: &str) -> Result<Url> {
        let url = Url::parse(text.trim()).map_err(|cause| misspelt(&cause.to_string()))?;
        Self::of(&url).map(|_| url)
    }

    pub fn of(url: &Url) -> Result<Self> {
        // A bare `/`, `?` or `#` in a secret moves the rest of it to where nothing would hide it.
        let is_stray =
            url.scheme() == "s3" && (url.path().contains('@') || url.query().is_some_and(|it| it.contains('@')));
        if url.fragment().is_some() || url.port().is_some() || is_stray {
            return Err(misspelt("holds a port, or a stray `@` or `#`"));
        }
        if url.scheme() == "s3" {
            return bucket(url).map(Self::Bucket);
        }
        let path = url.to_file_path().ok().filter(|_| url.query().is_none());
        path.map(Self::Folder).ok_or_else(|| invalid("must name a folder by its whole path, as file:///srv/drop does"))
    }

    /// The text with `***` for whatever may be a secret.
    pub fn redacted(text: &str) -> String {
        let Ok(mut url) = Self::parse(text) else { return HIDDEN.to_owned() };
        if url.password().is_some() {
            let _ = (url.set_username(HIDDEN), url.set_password(Some(HIDDEN)));
        }
        let shown = |pair: &str| match pair.split_once('=') {
            Some(("endpoint" | "region", _)) => pair.to_owned(),
            other => format!("{}={HIDDEN}", other.map_or("", |(name, _)| name)),
        };
        let query = url.query().map(|query| query.split('&').map(shown).collect::<Vec<_>>().join("&"));
        url.set_query(query.as_deref());
        url.into()
    }
}

fn bucket(url: &Url) -> Result<Bucket> {
    let decoded = |text: &str| match percent_decode_str(text).decode_utf8() {
        Ok(text) if text == HIDDEN => {
            Err(invalid("holds the placeholder that replies show").hint("Send the real keys."))
        }
        Ok(text) if !text.contains(char::is_control) => Ok(text.into_owned()),
        _ => Err(misspelt("holds a control character, or bytes that are not UTF-8")),
    };
    let given = |text: &str| decoded(text).map(|text| Some(text).filter(|text| !text.is_empty()));
    let mut bucket = Bucket {
        name: url.host_str().and_then(|name| given(name).transpose()).ok_or_else(|| misspelt("names no bucket"))??,
        prefix: given(url.path().trim_matches('/'))?.map(|prefix| prefix + "/").unwrap_or_default(),
        key_id: given(url.username())?,
        secret: given(url.password().unwrap_or_default())?,
        ..Bucket::default()
    };
    // A `+`, which many secrets have, is itself.
    for pair in url.query().unwrap_or_default().split('&').filter(|pair| !pair.is_empty()) {
        let (name, value) = pair.split_once('=').unwrap_or_default();
        *match name {
            "endpoint" => &mut bucket.endpoint,
            "region" => &mut bucket.region,
            "access_key_id" => &mut bucket.key_id,
            "secret_access_key" => &mut bucket.secret,
            "session_token" => &mut bucket.token,
            _ => {
                let known = "`endpoint`, `region`, `access_key_id`, `secret_access_key` and `session_token`";
                return Err(invalid(format!("has a parameter other than {known}")));
            }
        } = given(value)?;
    }
    let is_web = |text: &String| {
        Url::parse(text)
            .is_ok_and(|url| matches!(url.scheme(), "http" | "https") && url.authority().find('@').is_none())
    };
    if !bucket.endpoint.as_ref().is_none_or(is_web) {
        return Err(invalid("`endpoint` must be an http:// or https:// URL, without a login"));
    }
    if bucket.key_id.is_some() != bucket.secret.is_some() || (bucket.token.is_some() && bucket.secret.is_none()) {
        return Err(misspelt("needs both an access key and its secret, or neither"));
    }
    Ok(bucket)
}

fn misspelt(message: &str) -> crate::error::Error {
    invalid(message).hint(
        "Write file:///folder, or s3://key:secret@bucket/prefix?region=…, percent-encoding any of @ / ? # in the secret.",
    )
}
