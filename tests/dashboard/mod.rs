//! The dashboard, in a real browser.

mod browser;
mod command;
mod state;
mod text;
mod tools;

use crate::bridge::laptop::Laptop;
use crate::support::Sandbox;
use crate::support::tower::Tower;

/// A tower, and the machine and token of its member `dev`.
fn team() -> (Tower, Sandbox, String) {
    let tower = Tower::start(&Sandbox::new());
    let token = tower.user("dev", "member");
    let dev = tower.client(&Sandbox::new(), &token);
    (tower, dev, token)
}

/// Starts `laptop`'s bridge, and waits until `tower` knows of its tools.
fn connect(laptop: &mut Laptop, tower: &Tower, token: &str) {
    laptop.start();
    crate::support::wait_for("the laptop's tools", || {
        tower.get("/api/user/bridge", token)["data"]["toolCount"]
            .as_u64()
            .filter(|count| *count > 0)
    });
}
