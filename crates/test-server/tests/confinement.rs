//! The built server, over stdio. Having this test also makes Cargo build it for the bridge's tests.

#![cfg(unix)]

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

#[test]
fn no_name_leads_out_of_the_folder() {
    let root = tempfile::tempdir().unwrap();
    let (folder, outside) = (root.path().join("files"), root.path().join("outside.txt"));
    std::fs::create_dir(&folder).unwrap();
    std::fs::write(&outside, "kept").unwrap();
    std::os::unix::fs::symlink(&outside, folder.join("link")).unwrap();
    let mut server = Command::new(env!("CARGO_BIN_EXE_autopilot-test-server"))
        .arg(folder)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut replies = BufReader::new(server.stdout.take().unwrap()).lines();

    for name in ["../outside.txt", outside.to_str().unwrap(), "link", "link/", "..", ""] {
        for tool in ["read_file", "write_file", "delete_file"] {
            let params = json!({ "name": tool, "arguments": { "filename": name, "content": "" } });
            let call =
                json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
            writeln!(server.stdin.as_mut().unwrap(), "{call}").unwrap();
            let reply: Value = serde_json::from_str(&replies.next().unwrap().unwrap()).unwrap();
            assert_eq!(reply["result"]["isError"], true, "{tool} {name}");
        }
    }
    assert!(server.wait().unwrap().success());
    assert_eq!(std::fs::read_to_string(outside).unwrap(), "kept");
}
