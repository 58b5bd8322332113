//! `clearance.md`: what a project is called, and what it is for.

use autopilot_core::text::shorten;

use super::StateDir;
use super::markdown::{Document, Field, Item, Section, heading, is_rule, plain};

/// What `clearance.md`, or the older `scope.md`, says of a project.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Clearance {
    /// The name in its title, as in `# Flight Clearance: Name`.
    pub name: Option<String>,
    /// Its `Description` field or section, else the paragraph under its title, else the name.
    pub description: Option<String>,
}

impl Clearance {
    /// Reads the file in `folder`. One that is missing or unreadable says nothing.
    pub fn read(folder: &StateDir) -> Self {
        let text = ["clearance.md", "scope.md"].iter().find_map(|name| folder.read(name).ok()?);
        text.map(|text| Self::parse(&text)).unwrap_or_default()
    }

    fn parse(text: &str) -> Self {
        let document = Document::parse(text);
        let root = document.root();
        let title = root.sections().find(|section| section.level == 1);
        let name = title.as_ref().and_then(|title| Field::parse(0, title.title));
        let name = name.map(|field| plain(field.value).to_owned()).filter(|name| !name.is_empty());
        let section = root.section(&["description", "overview", "summary", "goal", "objective"]);
        let description = (root.field("description").map(str::to_owned))
            .or_else(|| paragraph(&title.unwrap_or(root).own()))
            .or_else(|| paragraph(&section?))
            .or_else(|| name.clone());
        Self { name, description: description.map(|text| shorten(&text, 250).into_owned()) }
    }
}

fn paragraph(section: &Section<'_, '_>) -> Option<String> {
    let is_prose = |line: &&str| {
        !(line.is_empty() || line.starts_with(['|', '*']) || is_rule(line))
            && heading(line).is_none()
            && Item::parse(0, line).is_none()
    };
    let lines = section.lines().map(|(_, line)| line.trim().trim_start_matches("> "));
    let lines: Vec<_> = lines.skip_while(|line| !is_prose(line)).take_while(is_prose).collect();
    (!lines.is_empty()).then(|| lines.join(" "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_title_names_the_project_and_its_paragraph_describes_it() {
        let clearance =
            Clearance::parse("# Flight Clearance: Notes\n\nKeeps notes\nin sync.\n\n## Budget\n");
        assert_eq!(clearance.name.as_deref(), Some("Notes"));
        assert_eq!(clearance.description.as_deref(), Some("Keeps notes in sync."));
    }
}
