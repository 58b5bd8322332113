//! Flight plans on disk: `.autopilot/phases/`, and what `flightplan.md` adds to it.

mod route;
mod strays;

use std::fs::File;
use std::path::{Path, PathBuf};

use autopilot_core::{Plan, StoreError, StoreResult, leading_number};

use crate::files::markdown::{Document, Section, label, plain};
use crate::files::{StateDir, values};

/// Reads the plan of the project at `root`. A project without one has an empty plan.
pub fn read(root: &Path) -> StoreResult<Plan> {
    let top = StateDir::of(root);
    let mut reader = Reader::default();
    for phases in top.subfolders().iter().filter(|folder| file_name(folder.path()) == "phases") {
        for folder in phases.subfolders() {
            if let Some(number) = leading_number(&file_name(folder.path())) {
                reader.phase_folder(number, &folder)?;
            }
        }
        reader.loose_definitions(phases)?;
        strays::refuse_in_phases(phases)?;
    }
    strays::refuse_at_top(&top)?;
    reader.loose_definitions(&top)?;
    if let Some(text) = top.read("flightplan.md")?.or(top.read("roadmap.md")?) {
        reader.summary(&Document::parse(&text).root());
    }
    for (phase, after) in reader.order {
        let routes = reader
            .plan
            .routes
            .values_mut()
            .filter(|route| route.id.phase == phase && phase != after);
        routes.for_each(|route| _ = route.after_phases.insert(after));
    }
    Ok(reader.plan)
}

/// Opens the file `name` in `.autopilot/logs/`, which git passes over, to add to it.
pub fn open_log(root: &Path, name: &str) -> StoreResult<(PathBuf, File)> {
    let logs = StateDir::of(root).subfolder("logs");
    logs.create()?;
    if logs.read(".gitignore")?.is_none() {
        logs.stage(".gitignore", "*\n")?.commit()?;
    }
    logs.open_to_append(name)
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// The markdown files in `folder`, in order, each with its name in lower case and without `.md`.
fn markdown_files(folder: &StateDir) -> StoreResult<Vec<(String, String)>> {
    let entries = match folder.path().read_dir() {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.map_err(StoreError::io(folder.path()))?,
    };
    let names = entries
        .flatten()
        .filter_map(|entry| entry.file_name().into_string().ok())
        .filter(|name| !name.starts_with('.'));
    let mut files: Vec<_> = names
        .filter_map(|name| Some((name.to_lowercase().strip_suffix(".md")?.to_owned(), name)))
        .collect();
    files.sort();
    Ok(files)
}

/// The numbers that follow the word "phase" in `text`: 2 and 3 for `Phase 002 (Database), Phase 003` or `Phases 2 and 3`.
fn named_phases(text: &str) -> Vec<u32> {
    let text = text.to_lowercase();
    if label(&text).split(' ').next() == Some("none") {
        return Vec::new();
    }
    let numbers = |after: &str| -> Vec<u32> {
        let words = after
            .trim_start_matches('s')
            .split([' ', ',', '&', ':', '*', '(', ')'])
            .filter(|word| !matches!(*word, "" | "and"));
        words.map_while(leading_number).collect()
    };
    text.split("phase").skip(1).flat_map(numbers).collect()
}

/// The title's text after `Phase 2:`.
fn title(root: &Section<'_, '_>) -> Option<String> {
    let title = root.sections().find(|section| section.level == 1)?.title;
    Some(plain(title.split_once(':').map_or(title, |(_, name)| name).trim()).to_owned())
        .filter(|name| !name.is_empty())
}

#[derive(Default)]
struct Reader {
    plan: Plan,
    /// Pairs of a phase and one that it comes after.
    order: Vec<(u32, u32)>,
}

impl Reader {
    fn phase_folder(&mut self, number: u32, folder: &StateDir) -> StoreResult<()> {
        let named = file_name(folder.path());
        let name =
            named.trim_start_matches("phase").trim_start_matches(|c: char| !c.is_alphabetic());
        self.plan.phases.entry(number).or_default().name =
            Some(name.to_owned()).filter(|name| !name.is_empty());
        let files = markdown_files(folder)?;
        let has = |wanted: &str| files.iter().any(|(stem, _)| stem == wanted);
        for (stem, name) in &files {
            let path = folder.path().join(name);
            let Some(text) = folder.read(name)? else { continue };
            match stem.as_str() {
                // Old and new names can stand side by side, and the new one wins.
                "plan" if has("route") => {}
                "context" if has("briefing") => {}
                "briefing" | "context" => {
                    self.plan.phases.entry(number).or_default().briefing = Some(path)
                }
                "phase" => self.definition(number, &Document::parse(&text).root()),
                _ => {
                    let Some(route) = route::parse(number, stem, &path, &text)? else { continue };
                    if let Some(other) = self.plan.routes.insert(route.id, route) {
                        let reason = format!(
                            "this and {} are both route {}: give one another `plan:`",
                            other.path.display(),
                            other.id
                        );
                        return Err(StoreError::Damaged { path, line: 1, reason });
                    }
                }
            }
        }
        Ok(())
    }

    /// Reads the files named like `phase-001.md`.
    fn loose_definitions(&mut self, folder: &StateDir) -> StoreResult<()> {
        for (stem, name) in markdown_files(folder)? {
            if let Some(number) = leading_number(&stem).filter(|_| stem.starts_with("phase"))
                && let Some(text) = folder.read(&name)?
            {
                self.definition(number, &Document::parse(&text).root());
            }
        }
        Ok(())
    }

    fn definition(&mut self, number: u32, root: &Section<'_, '_>) {
        // Tasks have fields of the same names, so only what stands above the first `##` counts.
        let head_ends = root
            .sections()
            .find(|section| section.level > 1)
            .map_or(usize::MAX, |section| section.body.start);
        let head = |name: &str| {
            root.fields()
                .find(|field| field.label == name && field.line < head_ends)
                .map(|field| field.value)
        };
        let tables = root.section(&["budget"]).map(|budget| budget.tables()).unwrap_or_default();
        let amount = |row, column| {
            tables
                .iter()
                .find_map(|table| values::money(table.cell(table.row(&[row])?, &[column])?))
        };
        let phase = self.plan.phases.entry(number).or_default();
        phase.name = title(root).or(phase.name.take());
        phase.complete = head("status").is_some_and(|status| {
            matches!(label(status).as_str(), "complete" | "completed" | "done") || status == "✅"
        });
        phase.estimate = amount("est cost", "estimate");
        phase.actual = amount("total cost", "actual");
        self.order.extend(
            named_phases(head("prerequisites").unwrap_or_default())
                .into_iter()
                .map(|after| (number, after)),
        );
    }

    /// Reads the table of phases in `flightplan.md`.
    fn summary(&mut self, root: &Section<'_, '_>) {
        for table in root.tables() {
            for row in &table.rows {
                let cell = |column| {
                    table.cell(row, &[column]).map(plain).filter(|cell| !values::is_blank(cell))
                };
                let Some(number) = cell("phase").and_then(leading_number) else { continue };
                let phase = self.plan.phases.entry(number).or_default();
                phase.name = cell("name").map(str::to_owned).or(phase.name.take());
                phase.estimate = phase.estimate.or(cell("est cost").and_then(values::money));
                let after = cell("dependencies")
                    .unwrap_or_default()
                    .split([',', ';'])
                    .filter_map(leading_number);
                self.order.extend(after.map(|after| (number, after)));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prerequisites_name_phases_in_many_ways() {
        assert_eq!(named_phases("Phase 002 (Database), Phase 003"), [2, 3]);
        assert_eq!(named_phases("**Phases** 1, 2 and 4 complete, with 3 hosts up"), [1, 2, 4]);
        assert_eq!(named_phases("Phase N-1 complete; Node.js 18"), [0; 0]);
        assert_eq!(named_phases("None (phase 2 may run beside it)"), [0; 0]);
    }
}
