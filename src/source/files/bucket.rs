//! A place in an S3 bucket.

use std::io;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::client::HttpError;
use object_store::path::Path;
use object_store::{Certificate, ClientOptions, GetOptions, ObjectMeta, ObjectStore, RetryConfig};
use tokio::runtime::Handle;

use super::folder::{Content, Folder, Listed, changed, order};
use super::limits;
use crate::error::{Code, Error, Result};
use crate::model::answers::Server;
use crate::spec::FilePattern;
use crate::wire::activity::Wait;
use crate::wire::location::Bucket;
use crate::wire::roots;

/// A header takes one small request, and the rows ever larger ones.
const FIRST_BLOCK: u64 = 256 << 10;
const LARGEST_BLOCK: u64 = 8 << 20;
const SILENCE: Duration = Duration::from_secs(60);

pub struct Remote {
    store: AmazonS3,
    title: String,
    prefix: String,
    is_secure: bool,
    runtime: Handle,
}

struct Object {
    store: AmazonS3,
    runtime: Handle,
    path: Path,
    listed: Listed,
    /// The last block and where it starts, or why there is none.
    block: Mutex<Result<(u64, Bytes)>>,
}

impl Remote {
    /// With no keys in the URL or the environment, requests are unsigned. No metadata service is ever asked for any.
    pub fn open(bucket: Bucket) -> Result<Self> {
        let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        let (keys, token) = match bucket.key_id.zip(bucket.secret) {
            Some(keys) => (Some(keys), bucket.token),
            None => {
                (variable("AWS_ACCESS_KEY_ID").zip(variable("AWS_SECRET_ACCESS_KEY")), variable("AWS_SESSION_TOKEN"))
            }
        };
        let endpoint = bucket.endpoint.or_else(|| variable("AWS_ENDPOINT_URL"));
        let region = bucket.region.or_else(|| variable("AWS_REGION")).or_else(|| variable("AWS_DEFAULT_REGION"));
        let is_secure = endpoint.as_ref().is_none_or(|url| !url.starts_with("http://"));
        let mut options = ClientOptions::new().with_allow_http(!is_secure).with_no_system_certificates(true);
        options = options.with_timeout_disabled().with_read_timeout(SILENCE);
        for root in roots::system().iter().filter(|_| is_secure).flat_map(|root| Certificate::from_der(root)) {
            options = options.with_root_certificate(root);
        }
        let mut builder = AmazonS3Builder::new()
            .with_bucket_name(&bucket.name)
            .with_region(region.unwrap_or_else(|| "us-east-1".to_owned()))
            .with_client_options(options)
            .with_retry(RetryConfig { max_retries: 3, retry_timeout: SILENCE, ..RetryConfig::default() })
            .with_skip_signature(keys.is_none());
        let (key_id, secret) = keys.unwrap_or_default();
        builder = builder.with_access_key_id(key_id).with_secret_access_key(secret);
        builder = token.into_iter().fold(builder, AmazonS3Builder::with_token);
        builder = endpoint.into_iter().fold(builder, AmazonS3Builder::with_endpoint);
        let unusable = |cause| Error::new(Code::InvalidConnection, format!("the bucket's URL cannot be used: {cause}"));
        Ok(Self {
            store: builder.build().map_err(unusable)?,
            title: format!("{}/{}", bucket.name, bucket.prefix),
            prefix: bucket.prefix,
            is_secure,
            runtime: Handle::current(),
        })
    }

    fn path(&self, name: &str) -> Result<Path> {
        let fault = |_| Error::new(Code::SourceError, format!("`{}{name}` is no path in a bucket", self.prefix));
        Path::parse(format!("{}{name}", self.prefix)).map_err(fault)
    }

    fn listed(&self, object: ObjectMeta) -> Option<Listed> {
        let name = object.location.as_ref().strip_prefix(&self.prefix)?;
        Some(Listed {
            dated: None,
            order: order(name),
            name: name.to_owned(),
            bytes: object.size,
            version: object.e_tag.unwrap_or_else(|| object.last_modified.to_rfc3339()),
            changed_at: object.last_modified,
        })
    }
}

/// A reply's body may echo the request's keys, so only its code is passed on.
fn fault(cause: object_store::Error) -> Error {
    let causes = || std::iter::successors(Some(&cause as &dyn std::error::Error), |cause| cause.source());
    if causes().any(|cause| cause.is::<HttpError>()) {
        let last = causes().last().map(ToString::to_string).unwrap_or_default();
        return Error::new(Code::SourceUnavailable, format!("the bucket is out of reach: {last}"))
            .hint("Check the URL's `endpoint` and `region`.");
    }
    let text = cause.to_string();
    let after = |mark: &str| text.split_once(mark)?.1.split(|c: char| !c.is_ascii_alphanumeric()).next();
    let (status, code) = (after("status code: "), after("<Code>"));
    let message = match code.or(status) {
        Some(code) => format!("the bucket refused: {code}"),
        None if matches!(cause, object_store::Error::InvalidPath { .. }) => {
            format!("the bucket holds a key that is no path: {text}")
        }
        None => "the bucket's reply was not understood".to_owned(),
    };
    let passing = status.is_some_and(|status| status.starts_with('5') || status == "429");
    Error { passing, ..Error::new(Code::SourceError, message) }
        .hint("Check the bucket's name and region, and that its keys may list it and get its objects.")
}

#[async_trait]
impl Folder for Remote {
    async fn test(&self) -> Result<Server> {
        self.store.list(Some(&self.path("")?)).try_next().await.map_err(fault)?;
        Ok(Server::of_files("an S3 bucket", self.title.clone(), self.is_secure))
    }

    async fn list(&self, pattern: &FilePattern) -> Result<Vec<Listed>> {
        let (start, _wait) = (self.path(&pattern.folder)?, Wait::begin());
        let mut objects = match pattern.depth {
            // An archive in a folder beneath is not listed.
            Some(1) => {
                stream::iter(self.store.list_with_delimiter(Some(&start)).await.map_err(fault)?.objects).map(Ok).boxed()
            }
            _ => self.store.list(Some(&start)),
        };
        let mut files = Vec::new();
        while let Some(object) = objects.try_next().await.map_err(fault)? {
            // A console marks a folder with an empty object.
            let is_folder =
                |file: &Listed| file.bytes == 0 && !file.name.rsplit('/').next().is_some_and(|it| it.contains('.'));
            files.extend(self.listed(object).filter(|file| pattern.matches(&file.name) && !is_folder(file)));
            if files.len() > limits::FILES {
                return Err(limits::exceeded(format!("over {} files match", limits::FILES)));
            }
        }
        Ok(files)
    }

    fn open(&self, file: &Listed) -> Result<Arc<dyn Content>> {
        let (store, runtime, path) = (self.store.clone(), self.runtime.clone(), self.path(&file.name)?);
        Ok(Arc::new(Object { store, runtime, path, listed: file.clone(), block: Mutex::new(Ok((0, Bytes::new()))) }))
    }
}

impl Object {
    async fn fetch(&self, offset: u64, length: u64) -> Result<Bytes> {
        let range = (offset..self.listed.bytes.min(offset + length)).into();
        let reply = match self.store.get_opts(&self.path, GetOptions { range: Some(range), ..Default::default() }).await
        {
            Err(object_store::Error::NotFound { .. }) => return Err(changed()),
            reply => reply.map_err(fault)?,
        };
        let is_listed = |tag: &String| tag.trim_matches('"') == self.listed.version.trim_matches('"');
        if reply.meta.size != self.listed.bytes || !reply.meta.e_tag.as_ref().is_none_or(is_listed) {
            return Err(changed());
        }
        reply.bytes().await.map_err(fault)
    }
}

impl Content for Object {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        if offset >= self.listed.bytes {
            return Ok(0);
        }
        let mut block = self.block.lock().unwrap_or_else(PoisonError::into_inner);
        if let Ok((start, bytes)) = &*block
            && !(*start..start + bytes.len() as u64).contains(&offset)
        {
            let length = (4 * bytes.len() as u64).clamp(FIRST_BLOCK, LARGEST_BLOCK);
            *block = self.runtime.block_on(self.fetch(offset, length)).map(|bytes| (offset, bytes));
        }
        let (start, bytes) = block.as_ref().map_err(|error| io::Error::other(error.clone()))?;
        io::Read::read(&mut &bytes[(offset - start) as usize..], buffer)
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn confirm(&self) -> Result<()> {
        self.block.lock().unwrap_or_else(PoisonError::into_inner).as_ref().map(drop).map_err(Error::clone)
    }
}
