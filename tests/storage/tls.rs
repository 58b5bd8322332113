//! TLS to PostgreSQL and to Redis.

use std::process::{Child, Command, Stdio};

use crate::support::authority::Authority;
use crate::support::postgres::Postgres;
use crate::support::tower::Tower;
use crate::support::{Sandbox, free_port, wait_for};

/// The path of one of the files that an [`Authority`] has written into `sandbox`.
fn file(sandbox: &Sandbox, name: &str) -> String {
    sandbox.path(&format!("~/tls/{name}")).display().to_string()
}

#[test]
fn postgres_is_checked_as_the_url_asks() {
    let (sandbox, stranger, mut postgres) = (Sandbox::new(), Sandbox::new(), Postgres::start());
    let _authorities = [&sandbox, &stranger].map(Authority::new);
    let url = postgres.url.clone();
    let add = |user: &str, parameters: &str| {
        sandbox.run(&["admin", "user", "add", user, "--database", &format!("{url}?{parameters}")])
    };
    add("dev", "sslmode=require").fails(3, "does not support TLS: turn `ssl` on");

    // The server writes these itself, since it takes only a key that is its own user's.
    for (from, to) in [("tower.pem", "server.crt"), ("tower.key", "server.key")] {
        let lines = std::fs::read_to_string(file(&sandbox, from)).unwrap();
        postgres.psql(&format!(
            "DO $$ BEGIN EXECUTE format('COPY (SELECT unnest(%L::text[])) TO PROGRAM %L',
             string_to_array('{lines}', chr(10)), 'umask 077; /bin/cat > {to}'); END $$"
        ));
    }
    postgres.psql("ALTER SYSTEM SET ssl = on");
    postgres.restart();

    let [ours, theirs] = [&sandbox, &stranger].map(|owner| file(owner, "ca.pem"));
    add("dev", "sslmode=require").ok();
    add("lead", &format!("sslmode=verify-full&sslrootcert={ours}")).ok();
    add("guest", "sslmode=verify-full").fails(3, "add `sslrootcert=FILE`");
    for mode in ["sslmode=verify-full&", "sslmode=require&", ""] {
        add("guest", &format!("{mode}sslrootcert={theirs}")).fails(3, "certificate");
    }
}

#[test]
fn a_mistyped_parameter_of_postgres_is_refused_and_its_value_is_not_shown() {
    let sandbox = Sandbox::new().with_env("AUTOPILOT_LOG", "trace");
    for (parameters, cause) in [
        ("ssl_mode=verify-full", "the parameter `ssl_mode` isn't supported"),
        ("passwd=canary-63", "the parameter `passwd` isn't supported"),
        ("sslmode=verify", "`sslmode` can't be `verify`"),
        ("sslmode=verify-ca", "use `sslmode=verify-full`"),
        ("sslrootcert=absent.pem", "`sslrootcert` must name a PEM file"),
    ] {
        let url = format!("postgres://tower@127.0.0.1:{}/tower?{parameters}", free_port());
        let refused = sandbox.run(&["admin", "user", "list", "--database", &url]).fails(7, cause);
        assert!(!refused.stderr.contains("canary"), "{refused}");
    }
}

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        drop(self.0.kill().and_then(|()| self.0.wait()));
    }
}

#[test]
fn redis_is_reached_over_tls_once_its_ca_is_trusted() {
    let (sandbox, postgres) = (Sandbox::new(), Postgres::start());
    let authority = Authority::new(&sandbox);
    let (url, _redis) = wait_for("Redis to start", || {
        let (port, log) = (free_port().to_string(), sandbox.write("redis.log", ""));
        let mut redis = Command::new("redis-server");
        redis.args(["--bind", "127.0.0.1", "--save", "", "--port", "0", "--tls-port", &port]);
        redis.args(["--tls-cert-file", &file(&sandbox, "tower.pem"), "--tls-auth-clients", "no"]);
        redis.args(["--tls-key-file", &file(&sandbox, "tower.key"), "--logfile"]).arg(log);
        let mut redis = Running(redis.stdout(Stdio::null()).spawn().expect("Redis is installed"));
        // It ends at once if another test has taken the port.
        let is_ready = wait_for("Redis to listen", || match redis.0.try_wait().ok()? {
            Some(_) => Some(false),
            None => sandbox.read("redis.log").contains("Ready to accept").then_some(true),
        });
        is_ready.then(|| (format!("rediss://127.0.0.1:{port}"), redis))
    });
    let args = ["--database", &postgres.url, "--redis", &url];
    sandbox
        .run(&[&["serve", "--listen", "127.0.0.1:0"], &args[..]].concat())
        .fails(3, "certificate");
    let tower = Tower::start_with(&authority.trusted_by(&sandbox), &args);
    tower.get("/api/me", &tower.admin_token);
}
