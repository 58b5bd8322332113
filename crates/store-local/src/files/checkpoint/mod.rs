//! The current checkpoint of one folder: `TRANSPONDER.md`, and `holding-pattern.md` during a pause.

mod layout;
mod read;
#[cfg(test)]
mod tests;
mod write;

use std::path::PathBuf;

use autopilot_core::{Checkpoint, RecordId, StoreError, StoreResult, text, time};
use jiff::Timestamp;

use self::layout::Kind;
pub(super) use self::read::Found;
use super::{Lock, Staged, StateDir};
use crate::durable::sync_parent;

/// One file, as it was read.
#[derive(Debug)]
struct Sheet {
    path: PathBuf,
    bytes: Vec<u8>,
    text: String,
    modified: Timestamp,
    found: Option<Found>,
}

impl Sheet {
    fn read(folder: &StateDir, kind: Kind) -> StoreResult<Option<Self>> {
        for name in kind.names() {
            let (path, Some(metadata)) = folder.file(name)? else { continue };
            let Some(bytes) = folder.read_bytes(name)? else { continue };
            let text = text::decode(&bytes).into_owned();
            let modified = metadata.modified().ok().and_then(|time| Timestamp::try_from(time).ok());
            let modified = time::to_micros(modified.unwrap_or_default());
            let found = read::read(kind, &text, &path, modified)?;
            return Ok(Some(Self { path, bytes, text, modified, found }));
        }
        Ok(None)
    }

    /// Keeps a copy in `archive/`, before the file is replaced or removed.
    fn archive(&self, folder: &StateDir) -> StoreResult<()> {
        let archive = folder.subfolder("archive");
        archive.create()?;
        let stem = self.path.file_stem().unwrap_or_default().to_string_lossy();
        let name = format!("{stem}-{:.8}.md", RecordId::derive(&self.bytes).to_string());
        archive.stage(&name, &self.bytes)?.commit().map(drop)
    }
}

/// The two files of one folder, as they were read.
#[derive(Debug)]
pub(super) struct CheckpointFiles {
    folder: StateDir,
    transponder: Option<Sheet>,
    hold: Option<Sheet>,
}

impl CheckpointFiles {
    pub(super) fn read(folder: &StateDir) -> StoreResult<Self> {
        let hold = Sheet::read(folder, Kind::Hold)?;
        Ok(Self {
            folder: folder.clone(),
            hold,
            transponder: Sheet::read(folder, Kind::Transponder)?,
        })
    }

    pub(super) fn folder(&self) -> &StateDir {
        &self.folder
    }

    /// Where the checkpoint is saved.
    pub(super) fn path(&self) -> PathBuf {
        let name = Kind::Transponder.names()[0];
        self.folder.file(name).map_or_else(|_| self.folder.path().join(name), |(path, _)| path)
    }

    /// A file that has text, but no checkpoint in it.
    pub(super) fn not_understood(&self) -> Option<&PathBuf> {
        let mut sheets = self.transponder.iter().chain(&self.hold);
        sheets
            .find(|sheet| sheet.found.is_none() && !sheet.text.trim().is_empty())
            .map(|sheet| &sheet.path)
    }

    /// Fails if a file has bytes that its text lacks.
    pub(super) fn check_encoding(&self) -> StoreResult<()> {
        self.transponder.iter().chain(&self.hold).try_for_each(|sheet| {
            text::decode_exactly(&sheet.bytes).map(drop).map_err(|error| error.in_file(&sheet.path))
        })
    }

    /// The checkpoint to resume from: the pause, unless a newer save has ended it.
    pub(super) fn current(&self) -> Option<Found> {
        let main = self.transponder.as_ref().and_then(|sheet| sheet.found.as_ref());
        let Some(Sheet { found: Some(hold), modified, .. }) = &self.hold else {
            return main.cloned();
        };
        let paused_at = hold.saved.map_or(*modified, |(_, at)| at);
        // A save removes any pause, so one that another tool left came after it.
        let is_ended = |(_, saved_at)| hold.saved.is_some() && saved_at > paused_at;
        let mut found = match main {
            Some(main) if main.saved.is_some_and(is_ended) => return Some(main.clone()),
            // One save wrote both files, and the user may have edited either.
            Some(main) if main.saved == hold.saved && main.edited && !hold.edited => main.clone(),
            _ => hold.clone(),
        };
        found.checkpoint.hold = true;
        Some(found)
    }

    /// The current checkpoint, and the one that a pause or an edit in the other file hides.
    pub(super) fn all(&self) -> Vec<Checkpoint> {
        let sheets =
            self.transponder.iter().chain(&self.hold).filter_map(|sheet| sheet.found.clone());
        let mut all: Vec<Checkpoint> = Vec::new();
        for Found { checkpoint, .. } in self.current().into_iter().chain(sheets) {
            if all.iter().all(|known| known.stamp.id != checkpoint.stamp.id) {
                all.push(checkpoint);
            }
        }
        all
    }

    /// Writes `checkpoint` beside the files. Nothing changes until [`Save::commit`].
    pub(super) fn stage<'a>(
        &'a self,
        checkpoint: &Checkpoint,
        _: &'a Lock,
    ) -> StoreResult<Save<'a>> {
        self.check_encoding()?;
        self.folder.create()?;
        let name = Kind::Transponder.names()[0];
        let old = self.transponder.as_ref().filter(|sheet| !sheet.text.trim().is_empty());
        let mut text =
            write::transponder(old.map_or(write::SKELETON, |sheet| &sheet.text), checkpoint);
        let mut to_archive = Vec::new();
        // Hand-written text can be odd enough to change what ours means. Then it moves aside, whole.
        if let Some(old) = old {
            let reread = read::read(Kind::Transponder, &text, &old.path, old.modified);
            if !matches!(reread, Ok(Some(Found { edited: false, .. }))) {
                text = write::transponder(write::SKELETON, checkpoint);
                to_archive.push(old);
            }
        }
        let is_all_ours = |sheet: &Sheet| {
            sheet.found.as_ref().is_some_and(|found| write::hold(&found.checkpoint) == sheet.text)
        };
        to_archive.extend(self.hold.iter().filter(|sheet| !is_all_ours(sheet)));
        let hold = checkpoint
            .hold
            .then(|| self.folder.stage(Kind::Hold.names()[0], write::hold(checkpoint)));
        Ok(Save {
            files: self,
            hold: hold.transpose()?,
            transponder: self.folder.stage(name, &text)?,
            to_archive,
        })
    }
}

/// A save that is written, but not yet in place.
#[derive(Debug)]
pub(super) struct Save<'a> {
    files: &'a CheckpointFiles,
    transponder: Staged,
    hold: Option<Staged>,
    to_archive: Vec<&'a Sheet>,
}

impl Save<'_> {
    /// Has a state that was written by hand go to `archive/`, when no history will keep it.
    pub(super) fn keep_edits(&mut self) {
        let is_edited = |sheet: &&Sheet| sheet.found.as_ref().is_some_and(|found| found.edited);
        self.to_archive.extend(self.files.transponder.iter().filter(is_edited));
    }

    /// Puts the files in place, in an order that leaves a whole checkpoint at every step.
    pub(super) fn commit(self) -> StoreResult<PathBuf> {
        let folder = &self.files.folder;
        self.to_archive.iter().try_for_each(|sheet| sheet.archive(folder))?;
        let hold = self.hold.map(Staged::commit).transpose()?;
        let path = self.transponder.commit()?;
        // A pause under an older name comes to light when the one before it goes.
        let mut ended = self
            .files
            .hold
            .as_ref()
            .map(|sheet| sheet.path.clone())
            .filter(|old| Some(old) != hold.as_ref());
        while let Some(old) = ended.take() {
            let remove = || std::fs::remove_file(&old).and_then(|()| sync_parent(&old));
            remove().map_err(StoreError::io(&old))?;
            if let Some(older) = Sheet::read(folder, Kind::Hold)?.filter(|_| hold.is_none()) {
                older.archive(folder)?;
                ended = Some(older.path);
            }
        }
        Ok(path)
    }
}
