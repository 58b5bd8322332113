//! Changes to files that outlast a power cut.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use atomic_write_file::AtomicWriteFile;

/// Writes the next content of `path` beside it. Committing puts it in place, and dropping discards it.
pub(crate) fn stage(path: &Path, content: &[u8]) -> io::Result<AtomicWriteFile> {
    let mut file = AtomicWriteFile::open(path)?;
    file.write_all(content).map(|()| file)
}

/// Replaces the file at `path`, atomically.
pub(crate) fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    stage(path, content)?.commit()
}

/// Makes a new name durable: it lives in the folder, not in the file. Windows has no such call, or need.
pub(crate) fn sync_parent(path: &Path) -> io::Result<()> {
    match path.parent() {
        Some(folder) if cfg!(unix) => File::open(folder)?.sync_all(),
        _ => Ok(()),
    }
}
