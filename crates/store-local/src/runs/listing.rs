//! Finds run folders by their layout alone.

use std::path::{Path, PathBuf};

use super::RunFolder;

/// A run's folder, and the names on the way to it.
#[derive(Debug, Clone)]
pub struct FoundRun {
    /// The folder.
    pub folder: RunFolder,
    /// The project's folder name.
    pub slug: String,
    /// The ticket's.
    pub ticket: String,
    /// The run's.
    pub run_id: String,
}

fn subfolders(folder: &Path) -> impl Iterator<Item = (String, PathBuf)> + use<> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let named =
        entries.filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry.path())));
    named.filter(|(name, path)| !name.starts_with('.') && path.is_dir())
}

/// The runs in these `projects` folders, newest first by their ids. Interactive sessions are no runs.
pub fn find_runs(projects: &[PathBuf]) -> Vec<FoundRun> {
    let mut seen = Vec::new();
    let mut runs = Vec::new();
    for folder in projects {
        match folder.canonicalize() {
            Ok(real) if !seen.contains(&real) => seen.push(real),
            _ => continue,
        }
        for (slug, project) in subfolders(folder) {
            let tickets = Some(project.join("tickets")).filter(|tickets| tickets.is_dir());
            for (ticket, path) in subfolders(&tickets.unwrap_or(project)) {
                let found = subfolders(&path).filter(|(id, _)| !id.ends_with("-interactive"));
                runs.extend(found.map(|(run_id, path)| FoundRun {
                    folder: RunFolder::at(path),
                    slug: slug.clone(),
                    ticket: ticket.clone(),
                    run_id,
                }));
            }
        }
    }
    // After the time comes the number of a run that shared its second with others.
    let order = |run: &FoundRun| {
        let (time, rest) = run.run_id.split_once('Z').unwrap_or((&run.run_id, ""));
        let number = rest.split('-').find_map(|part| part.parse::<u32>().ok());
        std::cmp::Reverse((time.to_owned(), number))
    };
    runs.sort_by_cached_key(order);
    runs
}
