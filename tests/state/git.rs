//! State files under git: branches, merges and clones.

use super::*;

fn commit(sandbox: &Sandbox) {
    sandbox.git(&["add", "--all"]);
    sandbox.git(&["commit", "--quiet", "--allow-empty", "--message", "Work"]);
}

fn merge_two_branches(sandbox: &Sandbox) {
    sandbox.git(&["branch", "a"]);
    sandbox.git(&["branch", "b"]);
    for (branch, step) in [("a", 1), ("b", 1), ("a", 2), ("b", 2)] {
        sandbox.git(&["switch", "--quiet", branch]);
        sandbox.run(&["activity", &format!("{branch}{step}")]).ok();
        if step == 2 {
            spend(sandbox, "0.25", &[]);
            save(sandbox, branch, &[]);
        }
        commit(sandbox);
    }
    let mut merge = sandbox.program("git");
    merge
        .args(["-c", "user.name=dev", "-c", "user.email=dev@example.com", "merge", "a"])
        .output()
        .expect("git starts");
    assert_eq!(
        sandbox.git(&["diff", "--name-only", "--diff-filter=U"]),
        format!("{TRANSPONDER}\n")
    );
}

#[test]
fn the_logs_merge_and_a_conflict_in_the_checkpoint_is_named() {
    let sandbox = Sandbox::new();
    sandbox.git_init();
    sandbox.run(&["activity", "base"]).ok();
    spend(&sandbox, "1", &[]);
    save(&sandbox, "base", &[]);
    commit(&sandbox);
    merge_two_branches(&sandbox);
    assert_eq!(messages(&sandbox), ["base", "a1", "b1", "a2", "b2"]);
    assert_eq!(spent(&sandbox), 1.5);

    let conflicted = sandbox.read(TRANSPONDER);
    let line = conflicted.lines().position(|line| line.starts_with("<<<<<<<")).unwrap() + 1;
    let place = format!("TRANSPONDER.md:{line}: git's conflict markers");
    assert_eq!(sandbox.run(&["checkpoint", "load"]).fails(1, &place).stdout, "");
    sandbox.run(&["checkpoint", "save", "--phase", "1"]).fails(1, &place);
    assert_eq!(sandbox.read(TRANSPONDER), conflicted);
    assert_eq!(saved_tasks(&sandbox), ["b", "a", "base"]);
    sandbox.git(&["checkout", "--ours", TRANSPONDER]);
    assert_eq!(state(&sandbox)["task"], "b");
}

#[test]
fn logs_that_both_branches_started_merge_too() {
    let sandbox = Sandbox::new();
    sandbox.git_init();
    merge_two_branches(&sandbox);
    assert_eq!(
        (messages(&sandbox), spent(&sandbox)),
        (["a1", "b1", "a2", "b2"].map(String::from).into(), json!(0.5))
    );
    assert!(!sandbox.git(&["ls-files"]).contains(".lock"));
}

#[test]
fn each_branch_resumes_its_own_unless_the_file_was_edited() {
    let sandbox = Sandbox::new();
    sandbox.git_init();
    save(&sandbox, "on-main", &[]);
    sandbox.git(&["switch", "--quiet", "--create", "topic"]);
    assert_eq!(sandbox.json(&["checkpoint", "load"])["lane"], "main");
    save(&sandbox, "on-topic", &[]);
    sandbox.git(&["switch", "--quiet", "main"]);
    assert_eq!(state(&sandbox)["task"], "on-main");
    edit(&sandbox, TRANSPONDER, "on-topic", "by-hand");
    assert_eq!(state(&sandbox)["task"], "by-hand");
}

#[test]
fn a_fresh_clone_resumes_from_the_files_alone() {
    let origin = Sandbox::new();
    origin.git_init();
    let id = save(&origin, "01.4", &[]);
    origin.run(&["activity", "pushed"]).ok();
    spend(&origin, "2", &[]);
    commit(&origin);
    let clone = Sandbox::new();
    clone.git(&[
        "clone",
        "--quiet",
        "--config",
        "core.autocrlf=true",
        &origin.project.to_string_lossy(),
        ".",
    ]);
    assert_eq!(clone.json(&["cockpit"])["checkpoint_id"], id);
    assert_eq!((messages(&clone), spent(&clone)), (vec!["pushed".to_owned()], json!(2.0)));
    save(&clone, "01.5", &[]);
    assert_eq!(saved_tasks(&clone), ["01.5", "01.4"]);
}

#[test]
fn a_project_that_gains_a_remote_keeps_its_history() {
    let sandbox = Sandbox::new();
    sandbox.git_init();
    save(&sandbox, "01.1", &[]);
    save(&sandbox, "01.2", &[]);
    sandbox.git(&["remote", "add", "origin", "git@example.com:team/app.git"]);
    save(&sandbox, "01.3", &[]);
    assert_eq!(saved_tasks(&sandbox), ["01.3", "01.2", "01.1"]);
    assert_eq!(sandbox.json(&["cockpit", "--list"])["projects"].as_array().map(Vec::len), Some(1));
}

#[test]
fn a_lane_is_one_whether_it_is_named_or_checked_out() {
    let sandbox = Sandbox::new();
    let switch = |branch: &str| sandbox.write(".git/HEAD", format!("ref: refs/heads/{branch}\n"));
    let by_name = || sandbox.json(&["cockpit", "--lane", "api"])["state"]["task"].take();
    switch("main");
    save(&sandbox, "first", &["--lane", "api"]);
    switch("api");
    save(&sandbox, "second", &[]);
    switch("main");
    assert_eq!(by_name(), "second");
    save(&sandbox, "on main", &[]);
    assert_eq!(by_name(), "second");

    switch("api");
    save(&sandbox, "third", &[]);
    switch("main");
    save(&sandbox, "fourth", &["--lane", "api"]);
    switch("api");
    assert_eq!(state(&sandbox)["task"], "fourth");
}
