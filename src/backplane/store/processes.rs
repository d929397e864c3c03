//! Which of the processes that share a data folder are running.
//!
//! Each that owns something holds a lock on a file of its own. The system lets it go the moment
//! the process dies, and never while the process is merely slow.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::rules::ids::NodeId;

#[derive(Clone)]
pub(crate) enum Processes {
    Folder(PathBuf),
    Memory(Arc<Mutex<BTreeSet<NodeId>>>),
}

/// The process counts as running until this is dropped.
pub(crate) struct Running {
    processes: Processes,
    node: NodeId,
    _lock: Option<File>,
}

impl Processes {
    pub fn enter(&self, node: NodeId) -> io::Result<Running> {
        let _lock = match self {
            Self::Memory(nodes) => {
                nodes.lock().insert(node);
                None
            }
            Self::Folder(folder) => {
                // Under another name until it is locked, or it would be taken for a dead one's.
                let unlocked = folder.join(format!("{node}.new"));
                fs::create_dir_all(folder)?;
                let file = File::create(&unlocked)?;
                file.lock()?;
                fs::rename(unlocked, folder.join(node.to_string()))?;
                Some(file)
            }
        };
        let processes = self.clone();
        Ok(Running {
            processes,
            node,
            _lock,
        })
    }

    /// Also removes the files of those that have died.
    pub fn running(&self) -> io::Result<BTreeSet<NodeId>> {
        let folder = match self {
            Self::Memory(nodes) => return Ok(nodes.lock().clone()),
            Self::Folder(folder) if !folder.try_exists()? => return Ok(BTreeSet::new()),
            Self::Folder(folder) => folder,
        };
        let mut running = BTreeSet::new();
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let Ok(node) = u64::from_str_radix(&entry.file_name().to_string_lossy(), 16) else {
                continue;
            };
            match File::open(entry.path()).map(|file| file.try_lock_shared()) {
                Ok(Err(TryLockError::WouldBlock)) => drop(running.insert(NodeId(node))),
                Ok(Ok(())) => drop(fs::remove_file(entry.path())),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Ok(Err(TryLockError::Error(error))) | Err(error) => return Err(error),
            }
        }
        Ok(running)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        match &self.processes {
            Processes::Memory(nodes) => drop(nodes.lock().remove(&self.node)),
            Processes::Folder(folder) => drop(fs::remove_file(folder.join(self.node.to_string()))),
        }
    }
}
