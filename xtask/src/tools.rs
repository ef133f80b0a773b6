//! Other people's programs: taken from `PATH`, else installed, else asked for by name.

use std::{env, ffi::OsStr, path::PathBuf, process::Command};

use anyhow::{Context, Result, ensure};
use headroom_testkit::Run;
use nix::unistd::geteuid;

use crate::{cache, progress};

fn on_path(program: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH")?;
    env::split_paths(&path).map(|directory| directory.join(program)).find(|file| file.is_file())
}

/// Makes sure of programs that Debian packages, given as `(program, package)`.
pub(crate) fn require_system(needs: &[(&str, &str)]) -> Result<()> {
    let (programs, packages): (Vec<_>, Vec<_>) =
        needs.iter().copied().filter(|(program, _)| on_path(program).is_none()).unzip();
    if programs.is_empty() {
        return Ok(());
    }
    ensure!(
        on_path("apt-get").is_some() && geteuid().is_root(),
        "{} must be on PATH; on Debian and Ubuntu, run `sudo apt-get install {}`",
        programs.join(", "),
        packages.join(" ")
    );
    progress(format_args!("installing {}", packages.join(", ")));
    // One unreachable source fails the update; the install tells whether that mattered.
    Command::new("apt-get").arg("update").output()?;
    Command::new("apt-get")
        .args(["install", "--yes", "--no-install-recommends"])
        .args(packages)
        .env("DEBIAN_FRONTEND", "noninteractive")
        .read()?;
    Ok(())
}

/// A program that conda-forge packages.
fn conda(program: &str, package: &str, version: Option<&str>) -> Result<PathBuf> {
    let fits = |path: &PathBuf| version.is_none_or(|version| reports_version(path, version));
    if let Some(path) = on_path(program).filter(fits) {
        return Ok(path);
    }
    let spec = version.map_or(package.to_owned(), |version| format!("{package}={version}"));
    let prefix = cache::directory("tools")?.join(spec.replace('=', "-"));
    cache::once(&prefix, || {
        let installer = ["micromamba", "mamba", "conda"].into_iter().find_map(on_path);
        let installer = installer.with_context(|| {
            format!(
                "{program} {} is not on PATH; put it there, or put micromamba, mamba or conda \
                 there, and {spec} will be installed from conda-forge",
                version.unwrap_or("(any version)")
            )
        })?;
        progress(format_args!("installing {spec}"));
        Command::new(installer)
            .args(["create", "--yes", "--override-channels", "--channel", "conda-forge"])
            .args(["--quiet", &spec, "--prefix"])
            .arg(&prefix)
            .read()
            .map(drop)
    })?;
    Ok(prefix.join("bin").join(program))
}

fn reports_version(program: &PathBuf, version: &str) -> bool {
    let arguments: &[&str] = match program.file_name().and_then(OsStr::to_str) {
        Some("kubectl") => &["version", "--client"],
        Some("helm") => &["version", "--short"],
        _ => &["--version"],
    };
    let report = Command::new(program).args(arguments).read().unwrap_or_default();
    report.split([' ', '\n', '+']).any(|word| word.strip_prefix('v') == Some(version))
}

pub(crate) fn kubernetes(program: &str, version: &str) -> Result<PathBuf> {
    let package = match program {
        "kubectl" => "kubernetes-client",
        "kubelet" | "kube-proxy" => "kubernetes-node",
        _ => "kubernetes-server",
    };
    conda(program, package, Some(version))
}

pub(crate) fn helm() -> Result<PathBuf> {
    conda("helm", "kubernetes-helm", None)
}

/// Unlike Helm 3, it applies on the server's side and waits by kstatus, and tests rely on both.
pub(crate) fn helm_4() -> Result<PathBuf> {
    conda("helm", "kubernetes-helm", Some("4.2.0"))
}

/// Returns a program that is in the package of the same name.
pub(crate) fn named(name: &str) -> Result<PathBuf> {
    conda(name, name, None)
}

pub(crate) fn linter(name: &str) -> Result<Command> {
    // The two for scripts change their verdicts between releases.
    let program = match name {
        "biome" => conda(name, name, Some("2.4.10"))?,
        "tsc" => conda(name, "typescript", Some("5.9.3"))?,
        _ => named(name)?,
    };
    // `tsc` looks for itself and for Node.js as in an activated environment.
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = env::split_paths(&path).chain(program.parent().map(Into::into));
    let mut command = Command::new(&program);
    command.env("PATH", env::join_paths(folders)?);
    command.envs(program.ancestors().nth(2).map(|prefix| ("CONDA_PREFIX", prefix)));
    Ok(command)
}

pub(crate) fn require_browser() -> Result<()> {
    require_system(&[("chromium", "chromium"), ("chromedriver", "chromium-driver")])
}
