//! Builds what is shipped.

use std::fmt::Write;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use sha2::{Digest, Sha256};
use xshell::{Shell, cmd};

use crate::variants::{Variant, cargo_args};
use crate::{executable, target};

const MINIMAL_MAX_BYTES: u64 = 6_000_000;

/// What `autopilot completions` writes for each file beside the binary.
const GENERATED: [(&str, &str); 5] = [
    ("bash", "completions/autopilot.bash"),
    ("zsh", "completions/_autopilot"),
    ("fish", "completions/autopilot.fish"),
    ("powershell", "completions/autopilot.ps1"),
    ("man", "man/autopilot.1"),
];

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The variants to build [default: all]
    variants: Vec<Variant>,
}

pub(crate) fn run(sh: &Shell, args: &Args) -> Result<()> {
    let dist = target().join("dist");
    for &variant in
        if args.variants.is_empty() { Variant::value_variants() } else { &args.variants }
    {
        let (name, binary) = (variant.name(), build(sh, variant)?);
        let size = binary.metadata()?.len();
        println!("{}: {:.1} MB", binary.display(), size as f64 / 1e6);
        ensure!(
            variant != Variant::Minimal || size < MINIMAL_MAX_BYTES,
            "the minimal binary has outgrown 6 MB"
        );
        for (format, file) in GENERATED {
            sh.write_file(
                dist.join(&name).join(file),
                cmd!(sh, "{binary} completions {format}").quiet().read()? + "\n",
            )?;
        }
        for file in ["README.md", "CHANGELOG.md", "LICENSE"] {
            sh.copy_file(file, dist.join(&name))?;
        }
        let (version, arch, os) =
            (env!("CARGO_PKG_VERSION"), std::env::consts::ARCH, std::env::consts::OS);
        cmd!(sh, "tar -C {dist} -czf {dist}/autopilot-{version}-{name}-{arch}-{os}.tar.gz {name}")
            .run()?;
    }
    let mut sums = String::new();
    for archive in sh
        .read_dir(&dist)?
        .iter()
        .filter(|path| path.extension().is_some_and(|extension| extension == "gz"))
    {
        let digest = hex::encode(Sha256::digest(sh.read_binary_file(archive)?));
        writeln!(sums, "{digest}  {}", archive.strip_prefix(&dist)?.display())?;
    }
    Ok(sh.write_file(dist.join("SHA256SUMS"), sums)?)
}

/// Builds one variant for release, and gives its path in `target/dist`.
pub(crate) fn build(sh: &Shell, variant: Variant) -> Result<PathBuf> {
    let (args, name) = (cargo_args(variant.features()), executable("autopilot"));
    let profile = if variant == Variant::Minimal { "minimal" } else { "release" };
    cmd!(sh, "cargo build --profile {profile} {args...}").run()?;
    let binary = sh.create_dir(target().join("dist").join(variant.name()))?.join(&name);
    sh.copy_file(target().join(profile).join(&name), &binary)?;
    Ok(binary)
}
