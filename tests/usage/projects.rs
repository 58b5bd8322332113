//! Each reply goes to its own project, and to that project's tower alone.

use super::logs::*;
use crate::support::Sandbox;

fn projects(sandbox: &Sandbox) -> Vec<(String, u64)> {
    let rows = rows(sandbox, &["--global", "--by", "project"]).into_iter();
    rows.map(|(name, sums)| (name, sums[1])).collect()
}

#[test]
fn usage_is_filed_under_the_project_of_its_folder_even_one_that_is_gone() {
    let sandbox = &machine();
    sandbox.git_init();
    sandbox.git(&["worktree", "add", "--quiet", "../second"]);
    let at = |folder: &str, input| {
        with(reply(sandbox, folder, input, 0), "cwd", sandbox.root.join(folder).to_str())
    };
    append(sandbox, "s1", &[at("project/src/deleted", 1), at("second", 2), at("gone", 40)]);
    import(sandbox);
    assert_eq!(projects(sandbox), [("gone".into(), 40), ("project".into(), 3)]);
}

#[test]
fn a_private_projects_usage_never_reaches_the_teams_tower() {
    let (tower, team) = on_tower();
    let private = team.in_folder("../private");
    let gone = with(reply(&team, "m3", 400, 0), "cwd", "/nowhere/gone");
    let unplaced = with(reply(&team, "m4", 8_000, 0), "cwd", None::<&str>);
    append(&team, "s1", &[reply(&team, "m1", 1, 0), reply(&private, "m2", 20, 0), gone, unplaced]);
    import(&team);
    team.json(&["sync"]);
    assert_eq!(projects(&team), [("project".into(), 1)]);
    let laptop = team.with_env("AUTOPILOT_LOCAL", 1);
    assert_eq!(
        projects(&laptop),
        [("app".into(), 8_000), ("gone".into(), 400), ("private".into(), 20)]
    );

    drop(tower);
    for file in std::fs::read_dir(team.path("~/autopilot")).unwrap() {
        let bytes = std::fs::read(file.unwrap().path()).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&bytes).contains("canary-91"), "a prompt was stored");
    }
}

#[test]
fn an_import_elsewhere_sends_a_projects_usage_to_the_tower_that_it_names() {
    let laptop = &machine();
    let mut tower = crate::support::tower::Tower::start(laptop);
    laptop.run(&["login", &tower.url, "--token", &tower.user("dev", "member")]).ok();
    let (team, broken) = (laptop.in_folder("../team"), laptop.in_folder("../broken"));
    team.write(".autopilot/config.yaml", format!("tower: {}\n", tower.url));
    broken.write(".autopilot/config.yaml", "tower: [\n");
    append(
        laptop,
        "s1",
        &[reply(laptop, "m1", 1, 0), reply(&team, "m2", 20, 0), reply(&broken, "m3", 300, 0)],
    );
    laptop.run(&["cost", "import"]).fails(0, "broken stays on this machine");
    assert_eq!(projects(&team), [("team".into(), 20)]);
    assert_eq!(projects(laptop), [("broken".into(), 300), ("project".into(), 1)]);

    tower.kill();
    append(laptop, "s1", &[reply(&team, "m4", 20, 0)]);
    assert_eq!(laptop.json(&["cost", "import"])["queued"], 1);
    tower.restart();
    team.json(&["sync"]);
    assert_eq!(projects(&team), [("team".into(), 40)]);
}

#[test]
fn a_project_that_takes_up_a_tower_imports_to_it_and_two_machines_merge_there() {
    let (tower, first) = on_tower();
    let second = tower.client(&machine(), &tower.token("dev", &["state:read", "state:write"]));
    for (sandbox, own) in [(&first, "m2"), (&second, "m3")] {
        sandbox.git_init();
        sandbox.git(&["remote", "add", "origin", "https://example.com/team/app.git"]);
        append(sandbox, "s1", &[reply(sandbox, "m1", 1_000, 300), reply(sandbox, own, 1_000, 300)]);
        assert_eq!(import(&sandbox.with_env("AUTOPILOT_LOCAL", 1))[0], 2);
        import(sandbox);
    }
    assert_eq!(total(&first), [3, 3_000, 900, 15_000]);
}
