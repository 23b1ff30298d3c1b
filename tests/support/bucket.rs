//! An S3 bucket, served on loopback by SeaweedFS.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use futures_util::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use object_store::ObjectStoreExt;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use serde_json::json;

use super::{RUNTIME, unused_port, wait_until};

/// Kills the server and removes its folder when its input closes, so also if the tests are killed.
const JANITOR: &str = r#""$@" >log 2>&1 & read -r _; kill -9 $!; wait; rm -rf "$0""#;

pub struct Bucket {
    pub endpoint: String,
    client: AmazonS3,
    janitor: Child,
}

impl Bucket {
    pub const NAME: &str = "drop";
    pub const KEY_ID: &str = "reader7key";
    /// With the characters that a URL gives a meaning to.
    pub const SECRET: &str = "s3/cret+of&the=reader";

    pub fn new() -> Self {
        let folder = tempfile::Builder::new().prefix("siltline-s3-").tempdir().unwrap().keep();
        let identity = |name: &str, key: &str, secret: &str, actions: &[&str]| json!({"name": name, "credentials": [{"accessKey": key, "secretKey": secret}], "actions": actions});
        let identities = [
            identity("writer", "writer", "writer", &["Admin", "Read", "Write", "List"]),
            identity("reader", Self::KEY_ID, Self::SECRET, &["Read", "List"]),
        ];
        std::fs::write(folder.join("s3.json"), json!({"identities": identities}).to_string()).unwrap();
        let options = ["s3", "master", "volume", "filer"].into_iter().cartesian_product(["port", "port.grpc"]);
        let ports = options.zip(std::iter::repeat_with(unused_port).unique()).collect_vec();
        let janitor = Command::new("sh")
            .args(["-c", JANITOR])
            .args([folder.as_os_str(), &std::env::var_os("WEED").unwrap_or("weed".into())])
            .args(["server", "-dir=.", "-ip=127.0.0.1", "-master.telemetry=false", "-master.peers=none"])
            .args(["-master.volumeSizeLimitMB=64", "-volume.max=20", "-volume.minFreeSpace=0"])
            .args(["-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-s3.localSocket=s3", "-filer.localSocket=filer"])
            .args(ports.iter().map(|((part, option), port)| format!("-{part}.{option}={port}")))
            .current_dir(&folder)
            .stdin(Stdio::piped())
            .process_group(0)
            .spawn()
            .unwrap();
        let endpoint = format!("http://127.0.0.1:{}", ports[0].1);
        let client = RUNTIME.block_on(async {
            let builder =
                AmazonS3Builder::new().with_endpoint(&endpoint).with_allow_http(true).with_bucket_name(Self::NAME);
            builder
                .with_region("us-east-1")
                .with_access_key_id("writer")
                .with_secret_access_key("writer")
                .build()
                .unwrap()
        });
        let bucket = Self { endpoint, client, janitor };
        // The first object makes the bucket.
        wait_until("SeaweedFS to start (scripts/test installs it)", || {
            bucket.try_put([("ready".to_owned(), b"yes".to_vec())]).is_ok()
        });
        bucket
    }

    fn try_put(&self, objects: impl IntoIterator<Item = (String, Vec<u8>)>) -> object_store::Result<()> {
        let put = |(name, bytes): (String, Vec<u8>)| async move {
            self.client.put(&object_store::path::Path::parse(name).unwrap(), bytes.into()).await.map(drop)
        };
        RUNTIME.block_on(stream::iter(objects).map(put).buffer_unordered(8).try_collect())
    }

    pub fn put(&self, objects: impl IntoIterator<Item = (String, Vec<u8>)>) {
        self.try_put(objects).unwrap();
    }
}

impl Drop for Bucket {
    fn drop(&mut self) {
        drop(self.janitor.stdin.take());
        self.janitor.wait().unwrap();
    }
}
