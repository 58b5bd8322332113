//! What the fuzz targets share.

use std::path::{Path, PathBuf};

use tempfile::TempDir;

/// A temporary folder that holds one input.
pub struct Scratch(TempDir);

impl Scratch {
    /// A folder with `bytes` in the file `name`.
    pub fn with(name: &str, bytes: &[u8]) -> Self {
        let scratch = Self(tempfile::tempdir().expect("a temporary folder"));
        scratch.write(name, bytes);
        scratch
    }

    /// Where it is.
    pub fn root(&self) -> &Path {
        self.0.path()
    }

    /// Makes `bytes` the content of the file `name`, and gives its path.
    pub fn write(&self, name: &str, bytes: &[u8]) -> PathBuf {
        let path = self.root().join(name);
        std::fs::create_dir_all(path.parent().expect("it is in the folder")).expect("its folder");
        std::fs::write(&path, bytes).expect("the file is written");
        path
    }
}
