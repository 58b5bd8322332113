//! Settings from a file, variables and flags.

use autopilot_server::{Settings, Sources};

use crate::support::Sandbox;
use crate::support::tower::Tower;

const EXAMPLE: &str = include_str!("../../config/tower.toml");

#[test]
fn the_example_file_shows_the_defaults_and_its_examples_load() {
    let sandbox = Sandbox::new();
    let load = |text: &str| {
        let file = sandbox.write("tower.toml", text);
        let (config_folder, data_folder) = (&*sandbox.home, &*sandbox.home);
        let flags = serde_json::json!({});
        Settings::load(Sources { file: Some(&file), config_folder, data_folder, flags }).unwrap()
    };
    assert_eq!(format!("{:?}", load(EXAMPLE)), format!("{:?}", load("")));

    let uncommented = EXAMPLE
        .lines()
        .map(|line| line.strip_prefix('#').filter(|rest| !rest.starts_with(' ')).unwrap_or(line));
    let settings = load(&uncommented.collect::<Vec<_>>().join("\n"));
    assert_eq!(settings.base_url(), "https://tower.example");
    assert!(settings.tls.is_some() && !format!("{settings:?}").contains("password@"));
}

#[test]
fn a_flag_beats_a_variable_which_beats_the_file() {
    let sandbox = Sandbox::new();
    sandbox.write("~/autopilot/tower.toml", "public_url = \"https://file.example\"");
    let url = |sandbox, args| Tower::start_with(sandbox, args).started["url"].clone();
    let empty = sandbox.with_env("AUTOPILOT_TOWER_PUBLIC_URL", "");
    let set = sandbox.with_env("AUTOPILOT_TOWER_PUBLIC_URL", "https://variable.example");
    assert_eq!(url(&empty, &[]), "https://file.example");
    assert_eq!(url(&set, &[]), "https://variable.example");
    assert_eq!(url(&set, &["--public-url", "https://flag.example/"]), "https://flag.example");
}

#[test]
fn a_path_in_the_file_starts_from_its_folder_however_the_file_was_saved() {
    let sandbox = Sandbox::new();
    let text = "\u{feff}# Équipe\r\n\r\ndatabase = \"état 1/tower.db\"\r\n";
    let utf16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (user, bytes) in [("dev", text.as_bytes()), ("lead", &utf16)] {
        sandbox.write("etc/tower.toml", bytes);
        sandbox.json(&["admin", "user", "add", user, "--config", "etc/tower.toml"]);
    }
    let users = sandbox.json(&["admin", "user", "list", "--database", "etc/état 1/tower.db"]);
    assert_eq!(users["users"].as_array().unwrap().len(), 2);
}

#[test]
fn a_path_in_the_file_may_start_from_the_home_folder() {
    let sandbox = Sandbox::new();
    sandbox.write("etc/tower.toml", "database = \"~/team/tower.db\"");
    sandbox.json(&["admin", "user", "add", "dev", "--config", "etc/tower.toml"]);
    assert!(sandbox.path("~/team/tower.db").exists());
}

#[test]
fn a_wrong_setting_is_named_with_its_source() {
    let sandbox = Sandbox::new();
    let serve = |sandbox: &Sandbox, args: &[&str]| {
        sandbox.run(&[&["serve", "--listen", "127.0.0.1:0"], args].concat())
    };
    let with_file = |text| {
        sandbox.write("tower.toml", text);
        serve(&sandbox, &["--config", "tower.toml"])
    };
    with_file("databse = \"x.db\"").fails(7, "`databse` in tower.toml: unknown field");
    with_file("rate_limit = -1").fails(7, "`rate_limit` in tower.toml: invalid value");
    let cut = with_file("\ndatabase = \"postgres://dev:canary-62@db").fails(7, "tower.toml:2:");
    assert!(!cut.stderr.contains("canary-62"), "{cut}");
    serve(&sandbox, &["--config", "absent.toml"]).fails(7, "can't read absent.toml");
    serve(&sandbox, &["--public-url", "tower.example"]).fails(7, "`public_url` in the flags");
    serve(&sandbox, &["--tls-cert", "tower.pem"]).fails(7, "missing field `key`");
    serve(&sandbox.with_env("AUTOPILOT_TOWER_LOG_FORMAT", "xml"), &[])
        .fails(7, "`log_format` in the AUTOPILOT_TOWER_* variables");
    assert!(!sandbox.path("~/autopilot/tower.db").exists());
}
