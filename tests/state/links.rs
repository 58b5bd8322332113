//! Symbolic links, which a clone may bring along and a user may want.

use std::os::unix::fs::symlink;

use super::*;

#[test]
fn no_link_in_the_folder_leads_a_write_outside() {
    let (saving, spending) =
        (["checkpoint", "save", "--phase", "1", "--hold"], cost_args("1", &[]));
    let in_lane = ["checkpoint", "save", "--phase", "1", "--lane", "x"];
    let cases: [(&str, &str, &[&str]); 10] = [
        (".autopilot", "", &["activity", "x"]),
        (".autopilot/lanes", "", &in_lane),
        (".autopilot/lanes/x", "", &in_lane),
        (".autopilot/.lock", "new", &saving),
        (".autopilot/.gitattributes", "mine", &saving),
        (TRANSPONDER, "mine", &saving),
        (HOLD, "mine", &saving),
        (PROGRESS, "mine", &["activity", "x"]),
        (PROGRESS, "new", &["activity", "x"]),
        (TOKEN_USAGE, "mine", &spending),
    ];
    for (link, target, args) in cases {
        let sandbox = Sandbox::new();
        sandbox.write("~/outside/mine", "untouched");
        std::fs::create_dir_all(sandbox.path(link).parent().unwrap()).unwrap();
        symlink(sandbox.path("~/outside").join(target), sandbox.path(link)).unwrap();
        sandbox.run(args).fails(1, "is a symbolic link");
        assert_eq!(sandbox.path("~/outside").read_dir().unwrap().count(), 1, "{link}");
        assert_eq!(sandbox.read("~/outside/mine"), "untouched");
    }
}

#[test]
fn a_linked_folder_is_written_once_the_user_trusts_that_link() {
    let sandbox = Sandbox::new().in_folder("mon café");
    let link = |sandbox: &Sandbox, folder: &str| {
        sandbox.write(&format!("{folder}/notes.txt"), "");
        drop(std::fs::remove_file(sandbox.path(".autopilot")));
        symlink(sandbox.path(folder), sandbox.path(".autopilot")).unwrap();
    };
    let is_refused = |sandbox: &Sandbox| {
        for args in [&["activity", "x"][..], &["init", "--yes"]] {
            sandbox.run(args).fails(1, "run `autopilot trust --link`");
        }
    };
    sandbox.run(&["trust", "--link"]).fails(2, "is not a symbolic link");
    link(&sandbox, "~/état partagé");
    sandbox.run(&["trust"]).ok();
    is_refused(&sandbox);

    assert!(sandbox.run(&["trust", "--link"]).ok().stdout.contains("état partagé"));
    save(&sandbox, "01.1", &["--lane", "x"]);
    for args in [&["activity", "x"][..], &["init", "--yes"], &["takeoff", "--", "true"]] {
        sandbox.run(args).ok();
    }
    assert!(sandbox.read("~/état partagé/lanes/x/TRANSPONDER.md").contains("01.1"));
    assert!(sandbox.path("~/état partagé/config.yaml").exists());

    let clone = sandbox.in_folder("../clone");
    link(&clone, "~/état partagé");
    is_refused(&clone);
    link(&sandbox, "~/elsewhere");
    is_refused(&sandbox);
    link(&sandbox, "~/état partagé");
    sandbox.run(&["trust", "--link", "--revoke"]).ok();
    is_refused(&sandbox);

    std::fs::rename(sandbox.path("~/état partagé"), sandbox.path("~/moved")).unwrap();
    sandbox.run(&["detect"]).fails(7, "a symbolic link that leads nowhere");
    sandbox.run(&["--local", "log"]).fails(1, "a symbolic link that leads nowhere");
}

#[test]
fn a_project_and_a_home_behind_links_are_the_same_ones() {
    let sandbox = Sandbox::new().in_folder("mon café");
    save(&sandbox, "01.1", &[]);
    spend(&sandbox, "1", &[]);
    let (project, home) = (sandbox.root.join("à moi"), sandbox.root.join("chez moi"));
    symlink(&sandbox.project, &project).unwrap();
    symlink(sandbox.path("~/autopilot"), &home).unwrap();
    let mut linked = sandbox.with_env("AUTOPILOT_HOME", home.display());
    linked.project = project;
    save(&linked, "01.2", &[]);
    spend(&linked, "2", &[]);
    assert_eq!(saved_tasks(&sandbox), ["01.2", "01.1"]);
    let report = linked.json(&["cost", "report", "--global", "--by", "project"]);
    assert_eq!(column(&report["rows"], "/key"), ["mon café"]);
    assert_eq!(report["total"]["cost"], 3.0);
}
