//! Installs the programs that tests and benchmarks use, where they are missing.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use xshell::{Shell, cmd};

use crate::variants::{Variant, cargo_args};
use crate::{executable, target};

/// The oldest Node that the MCP conformance suite runs on.
const NODE_MAJOR: u32 = 22;

/// The folder that everything is installed into, apart from Debian's packages.
pub(crate) fn folder() -> PathBuf {
    std::env::var_os("AUTOPILOT_TEST_TOOLS")
        .map_or_else(|| target().join("test-tools"), PathBuf::from)
}

/// Installs all that the tests need, and puts it on the shell's `PATH`.
pub(crate) fn install(sh: &Shell) -> Result<()> {
    services(sh, &[("chromium", "chromium"), ("jq", "jq"), ("ps", "procps")])?;
    cargo_plugin(sh, "nextest")?;
    cargo_plugin(sh, "deny")?;
    npm_packages(sh, Path::new("tests/clients"), &folder())?;
    python_packages(sh, Path::new("tests/clients"), &folder())?;

    let args = cargo_args(Variant::Minimal.features());
    cmd!(sh, "cargo build {args...}").run()?;
    let binary = executable("autopilot");
    sh.copy_file(
        target().join("debug").join(&binary),
        sh.create_dir(folder().join("minimal"))?.join(&binary),
    )?;
    Ok(())
}

/// A program from the system's packages, and the Debian package that has it.
pub(crate) type SystemProgram = (&'static str, &'static str);

/// Installs PostgreSQL, Redis, Node and `more`.
pub(crate) fn services(sh: &Shell, more: &[SystemProgram]) -> Result<()> {
    sh.set_var("AUTOPILOT_TEST_TOOLS", sh.create_dir(folder())?);
    add_to_path(sh, [folder().join("node/bin"), folder().join("bin")])?;
    let servers = [("initdb", "postgresql"), ("redis-server", "redis-server")];
    add_debian_postgres_to_path(sh)?;
    let missing: Vec<_> = servers
        .iter()
        .chain(more)
        .filter(|(program, _)| find(sh, program).is_none())
        .map(|&(_, package)| package)
        .collect();
    if !missing.is_empty() {
        if find(sh, "apt-get").is_none() {
            bail!(
                "install these with your package manager, put them on PATH, and run this again: {}",
                missing.join(", ")
            );
        }
        let sudo = (!is_root(sh)?).then_some("sudo");
        let apt: Vec<_> = sudo
            .into_iter()
            .chain(["env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"])
            .collect();
        sh.cmd(apt[0]).args(&apt[1..]).arg("update").run()?;
        sh.cmd(apt[0])
            .args(&apt[1..])
            .args(["install", "--yes", "--no-install-recommends"])
            .args(missing)
            .run()?;
        add_debian_postgres_to_path(sh)?;
    }
    node(sh)
}

pub(crate) fn is_root(sh: &Shell) -> Result<bool> {
    Ok(cmd!(sh, "id -u").read()? == "0")
}

/// Debian keeps PostgreSQL's server programs off the `PATH`.
fn add_debian_postgres_to_path(sh: &Shell) -> Result<()> {
    let newest = sh.read_dir("/usr/lib/postgresql").unwrap_or_default().pop();
    add_to_path(sh, newest.map(|version| version.join("bin")))
}

fn add_to_path(sh: &Shell, folders: impl IntoIterator<Item = PathBuf>) -> Result<()> {
    let path = sh.var_os("PATH").unwrap_or_default();
    sh.set_var(
        "PATH",
        std::env::join_paths(folders.into_iter().chain(std::env::split_paths(&path)))?,
    );
    Ok(())
}

fn find(sh: &Shell, program: &str) -> Option<PathBuf> {
    std::env::split_paths(&sh.var_os("PATH")?)
        .map(|folder| folder.join(executable(program)))
        .find(|path| path.is_file())
}

fn conda(sh: &Shell, prefix: &Path, package: &str) -> Result<()> {
    Ok(cmd!(
        sh,
        "micromamba create --yes --quiet --prefix {prefix} --channel conda-forge {package}"
    )
    .run()?)
}

fn node(sh: &Shell) -> Result<()> {
    let major = cmd!(sh, "node --print parseInt(process.versions.node)")
        .quiet()
        .read()
        .ok()
        .and_then(|major| major.parse().ok());
    if major < Some(NODE_MAJOR) {
        find(sh, "micromamba").with_context(|| {
            format!("install Node {NODE_MAJOR} or later, or micromamba, and run this again")
        })?;
        conda(sh, &folder().join("node"), &format!("nodejs={NODE_MAJOR}"))?;
    }
    Ok(())
}

fn cargo_plugin(sh: &Shell, name: &str) -> Result<()> {
    let (package, folder) = (format!("cargo-{name}"), folder());
    add_to_path(sh, [folder.join(&package).join("bin")])?;
    match (find(sh, &package), find(sh, "micromamba")) {
        (Some(_), _) => Ok(()),
        (None, Some(_)) => conda(sh, &folder.join(&package), &package),
        (None, None) => Ok(cmd!(sh, "cargo install --locked --root {folder} {package}").run()?),
    }
}

/// Runs `install` unless `list` is as it was when that last succeeded.
fn when_changed(
    sh: &Shell,
    list: &Path,
    into: &Path,
    install: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let mark = sh
        .create_dir(into)?
        .join(list.file_name().context("a list is a file")?)
        .with_extension("installed");
    let wanted = sh.read_file(list)?;
    if sh.read_file(&mark).ok().as_ref() != Some(&wanted) {
        install()?;
        sh.write_file(mark, wanted)?;
    }
    Ok(())
}

/// Installs the locked npm packages of the folder `from` into `into/node_modules`.
pub(crate) fn npm_packages(sh: &Shell, from: &Path, into: &Path) -> Result<()> {
    when_changed(sh, &from.join("package-lock.json"), into, || {
        for file in ["package.json", "package-lock.json"] {
            sh.copy_file(from.join(file), into.join(file))?;
        }
        Ok(cmd!(sh, "npm ci --prefix {into} --ignore-scripts --no-audit --no-fund").run()?)
    })
}

/// Installs the `requirements.txt` of the folder `from` into `into/venv`.
pub(crate) fn python_packages(sh: &Shell, from: &Path, into: &Path) -> Result<()> {
    let (list, venv) = (from.join("requirements.txt"), into.join("venv"));
    when_changed(sh, &list, into, || {
        cmd!(sh, "python3 -m venv --clear {venv}").run()?;
        Ok(cmd!(
            sh,
            "{venv}/bin/pip install --quiet --disable-pip-version-check --requirement {list}"
        )
        .run()?)
    })
}
