//! `--help`, and the reference that is made from it.

use crate::support::Sandbox;

/// Each command's name and help, at every depth.
fn helps(sandbox: &Sandbox, command: &[&str]) -> Vec<(String, String)> {
    let help = sandbox.run(&[command, &["--help"]].concat()).ok().stdout;
    let listed = help
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .take_while(|line| !line.is_empty());
    let names = listed
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !matches!(*name, "" | "help"));
    let below: Vec<_> =
        names.flat_map(|name| helps(sandbox, &[command, &[name]].concat())).collect();
    [vec![([&["autopilot"], command].concat().join(" "), help)], below].concat()
}

#[test]
fn every_help_has_an_example() {
    let helps = helps(&Sandbox::new(), &[]);
    let without: Vec<_> = helps
        .iter()
        .filter(|(_, help)| !help.contains("\nExample"))
        .map(|(name, _)| name)
        .collect();
    assert!(helps.len() > 50 && without.is_empty(), "{without:?}");
}

#[test]
fn the_command_reference_is_current() {
    let mut page = "# Commands\n\nThis is each command's `--help`. The global options of the first apply to all.\n".to_owned();
    for (name, help) in helps(&Sandbox::new(), &[]) {
        let mut is_global = false;
        let own = help.lines().filter(|line| {
            is_global = name != "autopilot"
                && (*line == "Global options:"
                    || is_global && (line.is_empty() || line.starts_with(' ')));
            !is_global
        });
        let own: Vec<_> = own.map(str::trim_end).collect();
        page += &format!("\n## {name}\n\n```text\n{}\n```\n", own.join("\n").trim_end());
    }
    crate::support::assert_generated("docs/commands.md", &page);
}

#[test]
fn completions_and_the_man_page_know_nested_commands() {
    let sandbox = Sandbox::new();
    for (format, expected) in [
        ("bash", "--input-tokens"),
        ("zsh", "--input-tokens"),
        ("fish", "input-tokens"),
        ("man", ".TH autopilot"),
    ] {
        assert!(sandbox.run(&["completions", format]).ok().stdout.contains(expected), "{format}");
    }
}

#[test]
fn a_word_for_a_command_suggests_that_command() {
    Sandbox::new().run(&["save", "--phase", "1"]).fails(2, "'checkpoint save'");
    Sandbox::new().run(&["resume"]).fails(2, "'cockpit'");
}
