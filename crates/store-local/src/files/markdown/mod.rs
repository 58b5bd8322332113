//! Markdown as people and models write it, read by heading text, column name and label.
//!
//! Everything here knows its line, so that a writer can change one value and leave the rest alone.

mod inline;
mod table;

use std::ops::Range;

pub(crate) use inline::{Field, Item, escape, label, plain, unescape};
pub(crate) use table::{Table, cells};

/// A text, split into lines and sections.
#[derive(Debug)]
pub(crate) struct Document<'a> {
    /// Every line, without its ending.
    pub(crate) lines: Vec<&'a str>,
    /// For each line, whether it is front matter, fenced code or a comment, and so has no structure.
    literal: Vec<bool>,
    front_matter: Option<Range<usize>>,
    headings: Vec<Heading<'a>>,
}

#[derive(Debug)]
struct Heading<'a> {
    line: usize,
    level: usize,
    title: &'a str,
}

/// A heading and what is under it, down to the next heading of its level or above.
#[derive(Debug, Clone)]
pub(crate) struct Section<'d, 'a> {
    document: &'d Document<'a>,
    /// The number of `#`, or 0 for the whole document.
    pub(crate) level: usize,
    /// The heading's text.
    pub(crate) title: &'a str,
    /// The lines under the heading, counted from 0.
    pub(crate) body: Range<usize>,
}

/// The lines of `text`, whichever of the three endings they have.
pub(crate) fn lines(text: &str) -> Vec<&str> {
    text.lines().flat_map(|line| line.trim_end_matches('\r').split('\r')).collect()
}

/// The level and text of a `#` heading.
pub(crate) fn heading(line: &str) -> Option<(usize, &str)> {
    let line = line.trim();
    let title = line.trim_start_matches('#');
    let level = line.len() - title.len();
    ((1..=6).contains(&level) && title.starts_with(char::is_whitespace))
        .then(|| (level, title.trim_end_matches('#').trim()))
}

/// Whether `line` is a rule such as `---`.
pub(crate) fn is_rule(line: &str) -> bool {
    let line = line.trim();
    line.len() >= 3 && ['-', '*', '_', '='].iter().any(|&mark| line.chars().all(|c| c == mark))
}

/// Follows fenced code and comments, line by line.
#[derive(Debug, Default)]
pub(crate) struct Fence<'a>(Option<&'a str>);

impl<'a> Fence<'a> {
    const COMMENT_END: &'static str = "-->";

    /// Whether `line`, the next of its text, is part of a fenced block or a comment.
    pub(crate) fn holds(&mut self, line: &'a str) -> bool {
        let line = line.trim();
        match self.0 {
            Some(Self::COMMENT_END) if line.contains(Self::COMMENT_END) => self.0 = None,
            Some(Self::COMMENT_END) => {}
            Some(open) if line.starts_with(open) && line.chars().all(|c| open.contains(c)) => {
                self.0 = None;
            }
            Some(_) => {}
            None if line.starts_with("<!--") => {
                self.0 = (!line.contains(Self::COMMENT_END)).then_some(Self::COMMENT_END);
            }
            None if line.starts_with("```") || line.starts_with("~~~") => {
                let info = line.trim_start_matches(['`', '~']);
                if info.contains('`') {
                    return false;
                }
                self.0 = line.strip_suffix(info);
            }
            None => return false,
        }
        true
    }
}

impl<'a> Document<'a> {
    /// Splits `text`. Any text is a document.
    pub(crate) fn parse(text: &'a str) -> Self {
        let lines = lines(text);
        let front_matter = find_front_matter(&lines);
        let start = front_matter.as_ref().map_or(0, |range| range.end + 1);
        let mut literal = vec![true; lines.len()];
        let (mut fence, mut opened) = (Fence::default(), start);
        for (index, line) in lines.iter().enumerate().skip(start) {
            if fence.0.is_none() {
                opened = index;
            }
            literal[index] = fence.holds(line);
        }
        // A fence that someone forgot to close must not swallow the rest of the file.
        if fence.0.is_some() {
            literal[opened + 1..].fill(false);
        }
        let headings = (lines.iter().enumerate())
            .filter(|(index, _)| !literal[*index])
            .filter_map(|(line, text)| {
                heading(text).map(|(level, title)| Heading { line, level, title })
            })
            .collect();
        Self { lines, literal, front_matter, headings }
    }

    /// The YAML between the `---` lines at the top, and the number of lines before it.
    pub(crate) fn front_matter(&self) -> Option<(String, usize)> {
        let range = self.front_matter.clone()?;
        Some((self.lines[range.clone()].join("\n"), range.start))
    }

    /// The first line, counted from 1, of a git conflict that was never resolved.
    pub(crate) fn conflict(&self) -> Option<usize> {
        let is_marker = |line: &&str| {
            let first = line.split(' ').next();
            first == Some("<<<<<<<") || first == Some(">>>>>>>")
        };
        self.lines.iter().position(is_marker).map(|index| index + 1)
    }

    /// The whole document, as a section of level 0.
    pub(crate) fn root(&self) -> Section<'_, 'a> {
        Section { document: self, level: 0, title: "", body: 0..self.lines.len() }
    }
}

fn find_front_matter(lines: &[&str]) -> Option<Range<usize>> {
    let open = lines.iter().position(|line| !line.trim().is_empty())?;
    if lines[open].trim() != "---" {
        return None;
    }
    let length =
        lines[open + 1..].iter().position(|line| matches!(line.trim_end(), "---" | "..."))?;
    // Two rules with a section between them are not front matter.
    let body = open + 1..open + 1 + length;
    (!lines[body.clone()].iter().any(|line| line.starts_with("## ") || line.starts_with("**")))
        .then_some(body)
}

impl<'d, 'a> Section<'d, 'a> {
    fn headings(&self) -> &'d [Heading<'a>] {
        let all = &self.document.headings;
        let before = |line| all.partition_point(|heading| heading.line < line);
        &all[before(self.body.start)..before(self.body.end)]
    }

    /// Every section inside this one, at any depth, in order.
    pub(crate) fn sections(&self) -> impl Iterator<Item = Self> + use<'d, 'a> {
        let (document, headings, end) = (self.document, self.headings(), self.body.end);
        headings.iter().enumerate().map(move |(index, heading)| {
            let next = headings[index + 1..].iter().find(|next| next.level <= heading.level);
            let body = heading.line + 1..next.map_or(end, |next| next.line);
            Self { document, level: heading.level, title: heading.title, body }
        })
    }

    /// The section whose [`label`] is one of `names`. An earlier name outranks a later one.
    pub(crate) fn section(&self, names: &[&str]) -> Option<Self> {
        let labelled: Vec<_> =
            self.sections().map(|section| (label(section.title), section)).collect();
        let named = |name: &&str| labelled.iter().find(|(label, _)| label == name);
        names.iter().find_map(named).map(|(_, section)| section.clone())
    }

    /// This section without its subsections.
    pub(crate) fn own(&self) -> Self {
        let end = self.headings().first().map_or(self.body.end, |heading| heading.line);
        Self { body: self.body.start..end, ..self.clone() }
    }

    /// The lines, with their indexes, that are not front matter, fenced code or comments.
    pub(crate) fn lines(&self) -> impl Iterator<Item = (usize, &'a str)> + use<'d, 'a> {
        let document = self.document;
        self.body
            .clone()
            .filter(|&line| !document.literal[line])
            .map(|line| (line, document.lines[line]))
    }

    /// The lines such as `**Model:** Haiku`.
    pub(crate) fn fields(&self) -> impl Iterator<Item = Field<'a>> + use<'d, 'a> {
        self.lines().filter_map(|(index, line)| Field::parse(index, line))
    }

    /// The value of the first field whose [`label`] is `name`.
    pub(crate) fn field(&self, name: &str) -> Option<&'a str> {
        self.fields().find(|field| field.label == name).map(|field| field.value)
    }

    /// The tables.
    pub(crate) fn tables(&self) -> Vec<Table<'a>> {
        table::find(self.lines())
    }

    /// The items of the lists, each with the indented lines that continue it.
    pub(crate) fn items(&self) -> Vec<Item<'a>> {
        let indent = |line: &str| line.len() - line.trim_start().len();
        let mut items: Vec<Item<'a>> = Vec::new();
        for (index, line) in self.lines().filter(|(_, line)| !line.trim().is_empty()) {
            match items.last_mut() {
                Some(item)
                    if item.lines.end == index
                        && indent(line) > indent(self.document.lines[item.lines.start]) =>
                {
                    item.lines.end += 1;
                    item.more.push(line.trim());
                }
                _ => items.extend(Item::parse(index, line)),
            }
        }
        items
    }
}

/// Text made of all that markdown, or our reading of it, gives a meaning to.
#[cfg(test)]
pub(super) fn awkward_text() -> impl proptest::strategy::Strategy<Value = String> {
    use proptest::prelude::*;

    let pieces = vec![
        "\n",
        "\r",
        " ",
        "\t",
        "|",
        "\\",
        "- ",
        "[x] ",
        "## Blockers",
        "None",
        "-",
        "—",
        "*",
        "**",
        "_",
        "`",
        "```",
        "<br>",
        "<!--",
        "-->",
        "&amp;",
        "&#10;",
        "&",
        "---",
        "<<<<<<< ",
        "\"",
        "'",
        ":",
        "a",
        "1. ",
        "\0",
        "\u{a0}",
        "(",
        ".",
        "null",
    ];
    let awkward = prop::collection::vec(prop::sample::select(pieces), 0..5)
        .prop_map(|pieces| pieces.concat());
    prop_oneof![4 => awkward, 1 => any::<String>()]
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "---\r\nwave: 2\r\n---\r\n# Plan\r\n## 💰 Estimate *(rough)*\r\n\
        ```sh\r\n# not a heading\r\n```\r\n- **Model**: Haiku\r\n  wrapped\r\n\r\n\
        | Est. Cost | Task |\r\n|--|--|\r\n| **$0.20** | a \\| b |\r\n### Inner\r\n## Next\r\n";

    #[test]
    fn parts_are_found_by_name() {
        let document = Document::parse(TEXT);
        assert_eq!(document.front_matter(), Some(("wave: 2".into(), 1)));
        let titles: Vec<_> =
            document.root().sections().map(|section| label(section.title)).collect();
        assert_eq!(titles, ["plan", "estimate", "inner", "next"]);
        let estimate = document.root().section(&["estimate"]).unwrap();
        assert_eq!(estimate.field("model"), Some("Haiku"));
        assert_eq!(estimate.items()[0].more, ["wrapped"]);
        let table = &estimate.tables()[0];
        assert_eq!(table.cell(&table.rows[0], &["task"]), Some("a \\| b"));
        assert_eq!(table.cell(&table.rows[0], &["cost", "est cost"]), Some("**$0.20**"));
    }

    #[test]
    fn an_unclosed_fence_hides_nothing() {
        let document = Document::parse("```\ncode\n## Blockers\n- one\n");
        assert_eq!(document.root().section(&["blockers"]).unwrap().items().len(), 1);
    }
}
