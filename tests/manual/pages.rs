//! What the README and the guide say is true.

use std::path::{Path, PathBuf};

use crate::support::{Outcome, Sandbox, binary, repository};

fn read(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(repository().join(path)).expect("the page is there")
}

#[test]
fn the_commands_of_the_readme_and_the_guide_work() {
    for page in ["README.md", "docs/flight-state.md"] {
        let text = read(page).replace("cargo run --", "autopilot");
        let blocks =
            text.split("```sh\n").skip(1).filter_map(|rest| Some(rest.split_once("```")?.0));
        let script: String = blocks.filter(|block| !block.starts_with("cargo install")).collect();
        let folder = Path::new(binary()).parent().unwrap().display();
        let sandbox =
            Sandbox::new().with_env("PATH", format!("{folder}:{}", std::env::var("PATH").unwrap()));
        let ran = Outcome::from(
            sandbox.program("bash").args(["-euxo", "pipefail", "-c", &script]).output().unwrap(),
        )
        .ok();
        assert!(ran.stdout.contains("Checkpoint loaded: Phase 03-api, Task 03.2"), "{ran}");
    }
}

#[test]
fn every_link_leads_to_a_file_and_every_page_is_in_the_readme() {
    let docs = repository().join("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let pages: Vec<PathBuf> =
        docs.filter(|path| path.extension().is_some_and(|extension| extension == "md")).collect();
    for page in &pages {
        assert!(
            read("README.md").contains(&format!("(docs/{})", page.file_name().unwrap().display())),
            "{page:?}"
        );
    }
    for page in pages.iter().chain([&repository().join("README.md")]) {
        let text = read(page);
        let links = text
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split([')', '#']).next())
            .filter(|link| !link.contains("://"));
        for link in links {
            assert!(page.parent().unwrap().join(link).exists(), "{page:?} links to {link}");
        }
    }
}

#[test]
fn the_example_settings_load_and_their_price_is_used() {
    let sandbox = Sandbox::new();
    sandbox.write(".autopilot/config.yaml", read("config/config.yaml"));
    sandbox
        .run(&[
            "cost",
            "record",
            "--model",
            "house-model",
            "--input-tokens",
            "1000",
            "--output-tokens",
            "300",
        ])
        .ok();
    assert_eq!(sandbox.json(&["cost", "report"])["total"]["cost"], 0.005);
}

#[test]
fn every_variable_of_ours_is_on_the_configuration_page() {
    let page = read("docs/configuration.md");
    let files = walkdir::WalkDir::new(repository().join("crates")).into_iter().flatten();
    let sources = files.filter(|file| file.path().extension().is_some_and(|it| it == "rs"));
    let text: String = sources.map(|file| read(file.path())).collect();
    let names = text.split("\"AUTOPILOT_").skip(1);
    let names: Vec<_> = names
        .filter_map(|rest| rest.split(|c: char| !c.is_ascii_uppercase() && c != '_').next())
        .collect();
    assert!(names.contains(&"TIMEOUT"));
    for name in names {
        assert!(page.contains(&format!("| `AUTOPILOT_{name}")), "AUTOPILOT_{name}");
    }
}
