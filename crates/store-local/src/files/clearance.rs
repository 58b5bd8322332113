//! `clearance.md`: what a project is for.

use autopilot_core::text::shorten;

use super::StateDir;
use super::markdown::{Document, Field, Item, Section, heading, is_rule, plain};

/// The description in `clearance.md`, or the older `scope.md`. A file that is missing or unreadable has none.
pub fn description(folder: &StateDir) -> Option<String> {
    parse(&["clearance.md", "scope.md"].iter().find_map(|name| folder.read(name).ok()?)?)
}

/// The `Description` field, else the paragraph under the title, else such a section, else the name in the title.
fn parse(text: &str) -> Option<String> {
    let document = Document::parse(text);
    let root = document.root();
    let title = root.sections().find(|section| section.level == 1);
    let name = title.as_ref().and_then(|title| Field::parse(0, title.title));
    let name = name.map(|field| plain(field.value).to_owned()).filter(|name| !name.is_empty());
    let section = root.section(&["description", "overview", "summary", "goal", "objective"]);
    let description = (root.field("description").map(str::to_owned))
        .or_else(|| paragraph(&title.unwrap_or(root).own()))
        .or_else(|| paragraph(&section?))
        .or(name)?;
    Some(shorten(&description, 250).into_owned())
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
    fn the_paragraph_under_the_title_describes_the_project() {
        let text = "# Flight Clearance: Notes\n\nKeeps notes\nin sync.\n\n## Budget\n";
        assert_eq!(parse(text).as_deref(), Some("Keeps notes in sync."));
        assert_eq!(parse("# Flight Clearance: Notes\n").as_deref(), Some("Notes"));
    }
}
