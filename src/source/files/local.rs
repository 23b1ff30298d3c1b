//! A folder of the daemon's machine. Nothing outside it is listed or read.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use chrono::DateTime;
use walkdir::WalkDir;

use super::aside::aside;
use super::folder::{Content, Folder, Listed, changed, order};
use super::limits;
use crate::error::{Code, Error, Result};
use crate::model::answers::Server;
use crate::spec::{FilePattern, is_unfinished};

#[derive(Clone)]
pub struct Local {
    /// Without links.
    path: PathBuf,
    /// What is opened through this stays beneath it, even if a link is swapped meanwhile.
    dir: Arc<Dir>,
}

struct OpenFile {
    file: File,
    version: String,
}

impl Local {
    /// No error tells what lies outside `roots`.
    pub fn open(path: &Path, roots: &[PathBuf]) -> Result<Self> {
        let is_allowed =
            |path: &Path| roots.iter().flat_map(|root| root.canonicalize()).any(|root| path.starts_with(root));
        let nearest = path.ancestors().find_map(|folder| folder.canonicalize().ok());
        if !nearest.is_some_and(|folder| is_allowed(&folder)) {
            return Err(Error::new(Code::InvalidConnection, "the folder does not lie beneath the daemon's --file-roots")
                .at("url")
                .hint("Start `siltline serve` with --file-roots, or SILTLINE_FILE_ROOTS, naming a folder that exists and holds it."));
        }
        let closed = |cause| Error::new(Code::SourceUnavailable, format!("the folder cannot be opened: {cause}"));
        let path = path.canonicalize().map_err(closed)?;
        let dir = Dir::open_ambient_dir(&path, cap_std::ambient_authority()).map_err(closed)?;
        Ok(Self { path, dir: Arc::new(dir) })
    }

    /// Where `path` leads, from the folder.
    fn resolve(&self, path: &Path) -> Result<PathBuf> {
        let name = path.strip_prefix(&self.path).unwrap_or(path).display();
        let inside = path.canonicalize().ok().and_then(|real| Some(real.strip_prefix(&self.path).ok()?.to_owned()));
        inside.ok_or_else(|| {
            Error::new(
                Code::SourceError,
                format!("{name} is a link that leads out of the connection's folder, or nowhere"),
            )
            .hint("Remove it, or narrow `source.files`.")
        })
    }

    fn walk(&self, pattern: &FilePattern) -> Result<Vec<Listed>> {
        let (start, mut files) = (self.path.join(&pattern.folder), Vec::new());
        if !start.exists() {
            return Ok(files);
        }
        self.resolve(&start)?;
        let depth = pattern.depth.unwrap_or(usize::MAX);
        let mut entries = WalkDir::new(&start).min_depth(1).max_depth(depth).follow_links(true).into_iter();
        while let Some(entry) = entries.next() {
            let path = entry.as_ref().map_or_else(walkdir::Error::path, |entry| Some(entry.path())).unwrap_or(&start);
            let name = path.strip_prefix(&self.path).unwrap_or(path).to_string_lossy().into_owned();
            let is_hidden = path != start && name.rsplit('/').next().is_some_and(is_unfinished);
            let is_entered =
                path.is_dir() && entry.as_ref().map_or_else(walkdir::Error::depth, |it| it.depth()) < depth;
            if is_hidden && entry.as_ref().is_ok_and(|entry| entry.file_type().is_dir()) {
                entries.skip_current_dir();
            }
            if is_hidden || !(is_entered || pattern.matches(&name)) {
                continue;
            }
            if path.is_symlink() {
                self.resolve(path)?;
            }
            let is_text = path.to_str().is_some();
            match entry.map_err(io::Error::from).and_then(|entry| entry.path().metadata()) {
                Ok(found) if !found.is_file() => {}
                Ok(_) if !is_text => {
                    return Err(Error::new(Code::SourceError, format!("the name {name} is not UTF-8")));
                }
                Ok(found) => files.push(listed(name, &found)),
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
                Err(cause) => {
                    return Err(Error::new(Code::SourceError, format!("./{name} cannot be listed: {}", cause.kind())));
                }
            }
            if files.len() > limits::FILES {
                return Err(limits::exceeded(format!("over {} files match", limits::FILES)));
            }
        }
        Ok(files)
    }
}

/// A copy may keep the size and the time of modification, but not the time of the last change of any kind.
fn version(file: &Metadata) -> String {
    format!(
        "{}/{}/{}.{}/{}.{}",
        file.ino(),
        file.len(),
        file.mtime(),
        file.mtime_nsec(),
        file.ctime(),
        file.ctime_nsec()
    )
}

fn listed(name: String, file: &Metadata) -> Listed {
    let changed_at = DateTime::from_timestamp(file.ctime(), file.ctime_nsec() as u32).unwrap_or_default();
    Listed { dated: None, order: order(&name), name, bytes: file.len(), version: version(file), changed_at }
}

#[async_trait]
impl Folder for Local {
    async fn test(&self) -> Result<Server> {
        self.dir
            .entries()
            .map_err(|cause| Error::new(Code::SourceError, format!("the folder cannot be listed: {cause}")))?;
        Ok(Server::of_files("a folder", self.path.display().to_string(), false))
    }

    async fn list(&self, pattern: &FilePattern) -> Result<Vec<Listed>> {
        let (folder, pattern) = (self.clone(), pattern.clone());
        aside(move || folder.walk(&pattern)).await
    }

    fn open(&self, listed: &Listed) -> Result<Arc<dyn Content>> {
        let path = self.resolve(&self.path.join(&listed.name)).map_err(|_| changed())?;
        // A pipe that has taken the file's place must not hold the thread.
        let opened = self.dir.open_with(path, OpenOptions::new().read(true).custom_flags(nix::libc::O_NONBLOCK));
        let file = opened.map_err(|cause| Error::new(Code::SourceError, format!("it cannot be opened: {cause}")))?;
        let file = OpenFile { file: file.into_std(), version: listed.version.clone() };
        file.confirm()?;
        Ok(Arc::new(file))
    }
}

impl Content for OpenFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.file.read_at(buffer, offset)
    }

    fn is_remote(&self) -> bool {
        false
    }

    fn confirm(&self) -> Result<()> {
        self.file.metadata().is_ok_and(|now| version(&now) == self.version).then_some(()).ok_or_else(changed)
    }
}
