//! Unstored writes in the data folder, which several processes may share.
//!
//! Each write is a file `STAMP-KIND` in a folder of its process. The process locks the file `lock`
//! in that folder, and the system lets go when it ends, however it ends. Whoever gets the lock next
//! takes the writes over. Files are not synced: they outlive the process, but perhaps not the power.

use std::fs::{self, DirBuilder, File};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};
use std::{fmt, io};

use parking_lot::Mutex;

const LOCK: &str = "lock";
/// The name of any file until it is complete.
const UNFINISHED: &str = "unfinished";

/// When a write was added, in microseconds since 1970. No two of one process have the same.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Stamp(u64);

impl Stamp {
    fn now() -> Self {
        let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self(time.as_micros() as u64)
    }

    pub fn age(self) -> Duration {
        Duration::from_micros(Self::now().0.saturating_sub(self.0))
    }
}

#[derive(Default)]
pub(super) struct Shelf {
    pub root: PathBuf,
    last_stamp: Mutex<Stamp>,
    /// This process's folder, which exists only while it has writes.
    own: Mutex<Weak<Folder>>,
}

impl Shelf {
    pub fn new(root: PathBuf) -> Self {
        Self {
            root,
            ..Self::default()
        }
    }

    pub fn stamp(&self) -> Stamp {
        let mut last = self.last_stamp.lock();
        *last = Stamp::now().max(Stamp(last.0 + 1));
        *last
    }

    pub fn keep(&self, stamp: Stamp, kind: &str, bytes: &[u8]) -> io::Result<Kept> {
        let mut own = self.own.lock();
        let folder = own.upgrade().map_or_else(|| Folder::new(&self.root), Ok)?;
        *own = Arc::downgrade(&folder);
        let (unfinished, kind) = (folder.path.join(UNFINISHED), kind.to_owned());
        let kept = Kept {
            folder,
            stamp,
            kind,
        };
        fs::write(&unfinished, bytes)?;
        fs::rename(unfinished, kept.path())?;
        Ok(kept)
    }

    /// Takes over the writes of every process that has ended, oldest first.
    pub fn take_abandoned(&self) -> Vec<(Kept, io::Result<Vec<u8>>)> {
        let mut found = Vec::new();
        for folder in names_in(&self.root).filter_map(|name| Folder::lock(self.root.join(name))) {
            let writes = names_in(&folder.path).filter_map(|name| Kept::named(&folder, &name));
            found.extend(writes);
        }
        found.sort_by_key(|kept| kept.stamp);
        let read = |kept: Kept| (kept.clone(), fs::read(kept.path()));
        found.into_iter().map(read).collect()
    }
}

fn names_in(folder: &Path) -> impl Iterator<Item = String> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten();
    entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok())
}

/// A folder whose lock this process holds. Dropping it removes it, unless writes remain.
struct Folder {
    path: PathBuf,
    _lock: File,
}

impl Folder {
    /// The lock gets its name once it is held, or another process could take it first.
    fn new(root: &Path) -> io::Result<Arc<Self>> {
        let path = root.join(format!("{:016x}", rand::random::<u64>()));
        let mut builder = DirBuilder::new();
        // A write may hold a room's password.
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(&path)?;
        let lock = File::create(path.join(UNFINISHED))?;
        lock.lock()?;
        fs::rename(path.join(UNFINISHED), path.join(LOCK))?;
        Ok(Arc::new(Self { path, _lock: lock }))
    }

    fn lock(path: PathBuf) -> Option<Arc<Self>> {
        let lock = File::options().write(true).open(path.join(LOCK)).ok()?;
        lock.try_lock().ok()?;
        Some(Arc::new(Self { path, _lock: lock }))
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        let is_write = |name: &str| name.starts_with(|it: char| it.is_ascii_digit());
        let holds_write = |mut entries: fs::ReadDir| {
            entries.any(|it| it.map_or(true, |it| is_write(&it.file_name().to_string_lossy())))
        };
        if fs::read_dir(&self.path).is_ok_and(|entries| !holds_write(entries)) {
            let _ = fs::remove_dir_all(&self.path);
        }
    }
}

/// A write's file. Dropping this leaves the file for another process.
#[derive(Clone)]
pub(super) struct Kept {
    folder: Arc<Folder>,
    pub stamp: Stamp,
    pub kind: String,
}

impl Kept {
    fn named(folder: &Arc<Folder>, name: &str) -> Option<Self> {
        let (stamp, kind) = name.split_once('-')?;
        Some(Self {
            folder: folder.clone(),
            stamp: Stamp(stamp.parse().ok()?),
            kind: kind.to_owned(),
        })
    }

    fn path(&self) -> PathBuf {
        let name = format!("{}-{}", self.stamp.0, self.kind);
        self.folder.path.join(name)
    }

    pub fn remove(self) {
        if let Err(error) = fs::remove_file(self.path()) {
            log::warn!("cannot remove {self}, so that write will be repeated: {error}");
        }
    }
}

impl fmt::Display for Kept {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.path().display().fmt(f)
    }
}
