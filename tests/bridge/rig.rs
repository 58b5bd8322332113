//! A tower, a laptop and callers, in each arrangement that the relay must work in.

use super::caller::Caller;
use super::laptop::Laptop;
use crate::support::Sandbox;
use crate::support::tower::Tower;

/// How the laptop connects, and how the tower is deployed.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Setup {
    /// The value of `--transport`.
    pub(crate) transport: &'static str,
    /// Starts the tower, given its machine and the arguments for `serve`.
    pub(crate) deploy: fn(&Sandbox, &[&str]) -> Deployment,
}

/// A running tower.
pub(crate) struct Deployment {
    pub(crate) replicas: Vec<Tower>,
    /// The address that laptops use.
    pub(crate) laptop_url: String,
    /// The address that callers use.
    pub(crate) caller_url: String,
    /// Services that must outlive the replicas.
    pub(crate) _services: Box<dyn std::any::Any>,
}

pub(crate) fn on_sqlite(sandbox: &Sandbox, args: &[&str]) -> Deployment {
    let tower = Tower::start_with(sandbox, args);
    let (laptop_url, caller_url) = (tower.url.clone(), tower.url.clone());
    Deployment { replicas: vec![tower], laptop_url, caller_url, _services: Box::new(()) }
}

/// Makes tests of each `fn name(Setup)`: both transports on SQLite and through replicas, and PostgreSQL alone.
///
/// After `on_sqlite:` come tests of the laptop alone, which get only the first two.
macro_rules! on_both_transports {
    (on_sqlite: $($test:ident),+ $(,)?) => {$(
        mod $test {
            crate::bridge::rig::on_both_transports!(@ $test, crate::bridge::rig::on_sqlite, ws "ws" poll "poll");
        }
    )+};
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            use crate::bridge::rig::{on_both_transports, on_sqlite};
            use crate::relay::deploy::{on_postgres, on_replicas};

            on_both_transports!(@ $test, on_sqlite, ws "ws" poll "poll");
            on_both_transports!(@ $test, on_postgres, postgres "ws");
            on_both_transports!(@ $test, on_replicas, replicas_ws "ws" replicas_poll "poll");
        }
    )+};
    (@ $test:ident, $deploy:path, $($name:ident $transport:literal)+) => {$(
        #[test]
        fn $name() {
            super::$test(crate::bridge::rig::Setup { transport: $transport, deploy: $deploy });
        }
    )+};
}
pub(crate) use on_both_transports;

/// A tower with the member `dev`, and a laptop of theirs whose bridge is not running yet.
pub(crate) struct Rig {
    pub(crate) laptop: Laptop,
    /// A token of `dev`, with all of a member's scopes.
    pub(crate) token: String,
    pub(crate) deployment: Deployment,
    setup: Setup,
}

impl Rig {
    pub(crate) fn new(setup: Setup) -> Self {
        Self::with(setup, &Sandbox::new(), "")
    }

    /// A rig whose tower runs on `machine`, with `settings` as its TOML file.
    pub(crate) fn with(setup: Setup, machine: &Sandbox, settings: &str) -> Self {
        let settings = machine.write("tower.toml", settings).display().to_string();
        let deployment = (setup.deploy)(machine, &["--config", &settings]);
        let token = deployment.replicas[0].user("dev", "member");
        let laptop = new_laptop(setup, &deployment, "desk", &token);
        Self { laptop, token, deployment, setup }
    }

    /// The first replica.
    pub(crate) fn tower(&self) -> &Tower {
        &self.deployment.replicas[0]
    }

    /// Another laptop, of the user whose token this is.
    pub(crate) fn another_laptop(&self, name: &str, token: &str) -> Laptop {
        new_laptop(self.setup, &self.deployment, name, token)
    }

    /// Starts the bridge, and gives a caller of `dev`'s collection `all` once it lists `tools` tools.
    #[track_caller]
    pub(crate) fn start(&mut self, tools: usize) -> Caller {
        self.laptop.start();
        let caller = self.caller();
        caller.wait_for_tools(tools);
        caller
    }

    /// A new session of `dev` with the collection `all`.
    #[track_caller]
    pub(crate) fn caller(&self) -> Caller {
        Caller::connect(&self.endpoint("all"), &self.token)
    }

    /// The address of one of `dev`'s collections.
    pub(crate) fn endpoint(&self, slug: &str) -> String {
        format!("{}/api/mcp/dev/{slug}/http", self.deployment.caller_url)
    }

    /// The `status` of `dev`'s bridge, as the tower sees it.
    #[track_caller]
    pub(crate) fn seen_as(&self) -> String {
        let reply = self.tower().get("/api/user/bridge", &self.token);
        reply["data"]["status"].as_str().expect("a status").to_owned()
    }

    /// Kills every replica, and starts it again.
    pub(crate) fn restart_tower(&mut self) {
        self.deployment.replicas.iter_mut().for_each(Tower::restart);
    }
}

fn new_laptop(setup: Setup, deployment: &Deployment, name: &str, token: &str) -> Laptop {
    let machine = Sandbox::new().with_env("AUTOPILOT_URL", &deployment.laptop_url);
    let laptop =
        Laptop::new(machine.with_env("AUTOPILOT_TOKEN", token), &["--transport", setup.transport]);
    laptop.edit(|config| config["name"] = name.into());
    laptop
}
