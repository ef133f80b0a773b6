//! Images of real programs, cut out of Debian's packages and made once.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use headroom_testkit::Run;
use headroom_tests::programs::image_name;

use crate::{archive::Image, cache, lab::DEBIAN, progress, tools};

const LOADER: &str = "/lib64/ld-linux-x86-64.so.2";
/// PostgreSQL refuses to run as a user that has no name.
const USERS: &str = "app:x:65532:65532::/data:/bin/sh\n";

#[derive(Debug)]
pub(crate) struct Recipe {
    name: &'static str,
    packages: &'static str,
    /// A command to run among the unpacked packages.
    build: &'static [&'static str],
    /// The programs and modules whose libraries the image needs.
    linked: &'static [&'static str],
    /// Other files and directories.
    data: &'static [&'static str],
}

pub(crate) const NGINX: Recipe = Recipe {
    name: "nginx",
    packages: "nginx",
    build: &[],
    linked: &["/usr/sbin/nginx"],
    data: &[],
};
const POSTGRESQL: Recipe = Recipe {
    name: "postgresql",
    packages: "postgresql-17",
    build: &[],
    linked: &["/usr/lib/postgresql/17/bin/postgres", "/usr/lib/postgresql/17/bin/initdb"],
    data: &[
        "/usr/lib/postgresql/17/lib/dict_snowball.so",
        "/usr/lib/postgresql/17/lib/plpgsql.so",
        "/usr/share/postgresql",
        "/usr/share/zoneinfo/UTC",
    ],
};
pub(crate) const ALL: [Recipe; 6] = [
    NGINX,
    POSTGRESQL,
    Recipe {
        name: "redis",
        packages: "redis-server,vmtouch",
        build: &[],
        linked: &["/usr/bin/redis-server", "/usr/bin/vmtouch"],
        data: &[],
    },
    Recipe {
        name: "java",
        packages: "openjdk-21-jdk-headless,libh2-java",
        build: &[
            "/usr/lib/jvm/java-21-openjdk-amd64/bin/jlink",
            "--add-modules=java.base,java.sql,java.naming,java.management,jdk.net",
            "--generate-cds-archive",
            "--output=/usr/jre",
        ],
        linked: &["/usr/jre/bin/java", "/usr/jre/lib/server/libjvm.so"],
        data: &["/usr/jre/lib", "/usr/jre/conf", "/usr/share/java/h2.jar"],
    },
    Recipe {
        name: "nodejs",
        packages: "nodejs,node-express",
        build: &[],
        linked: &["/usr/bin/node"],
        data: &["/usr/share/nodejs"],
    },
    Recipe { name: "go", packages: "caddy", build: &[], linked: &["/usr/bin/caddy"], data: &[] },
];

impl Recipe {
    /// The image's archive. Making it needs Debian's mirror, which a lab cannot reach.
    pub(crate) fn image(&self) -> Result<PathBuf> {
        Ok(self.prepare()?.join("image.tar"))
    }

    fn prepare(&self) -> Result<PathBuf> {
        let name = format!("{}-{}", self.name, cache::fingerprint(&(DEBIAN, USERS, self)));
        let directory = cache::directory("programs")?.join(name);
        cache::once(&directory, || {
            tools::require_system(&[("mmdebstrap", "mmdebstrap"), ("unshare", "util-linux")])?;
            progress(format_args!("making the image of {}, once", self.name));
            fs::create_dir(&directory)?;
            let root = directory.join("root");
            self.unpack(&root)?;
            let image = Image {
                name: &image_name(self.name),
                entrypoint: &["/bin/busybox", "sh", "-ec"],
                files: self.files(&root)?,
            };
            image.write(&directory.join("image.tar"))
        })?;
        Ok(directory)
    }

    fn unpack(&self, root: &Path) -> Result<()> {
        Command::new("unshare")
            .args(["--mount", "mmdebstrap", "--variant=extract"])
            .args([&format!("--include=busybox-static,{}", self.packages), DEBIAN])
            .arg(root)
            .read()?;
        fs::create_dir_all(root.join("proc"))?;
        fs::write(root.join("etc/passwd"), USERS)?;
        for merged in ["bin", "lib", "lib64"].into_iter().filter(|dir| !root.join(dir).exists()) {
            std::os::unix::fs::symlink(format!("usr/{merged}"), root.join(merged))?;
        }
        if let [program, arguments @ ..] = self.build {
            inside(root, program).args(arguments).read()?;
        }
        Ok(())
    }

    /// Links are followed inside `root`, so that each becomes a copy of what it names there.
    fn files(&self, root: &Path) -> Result<BTreeMap<PathBuf, PathBuf>> {
        let mut wanted = vec!["/bin/busybox".to_owned(), "/etc/passwd".to_owned()];
        wanted.extend(self.linked.iter().chain(self.data).map(|&path| path.to_owned()));
        for program in self.linked {
            let libraries = inside(root, LOADER).args(["--list", program]).read()?;
            let paths = libraries.split_whitespace().filter(|word| word.starts_with('/'));
            wanted.extend(paths.filter(|path| !path.contains("..")).map(Into::into));
        }
        let list = |action: &[&str]| {
            let mut find = inside(root, "/bin/busybox");
            find.args(["find", "-L"]).args(&wanted).args(["-type", "f"]).args(action).read()
        };
        let (paths, sources) =
            (list(&[])?, list(&["-exec", "/bin/busybox", "realpath", "{}", "+"])?);
        let relative = |path: &str| PathBuf::from(path.trim_start_matches('/'));
        let pairs = paths.lines().zip(sources.lines());
        let mut files: BTreeMap<_, _> =
            pairs.map(|(path, source)| (relative(path), root.join(relative(source)))).collect();
        let shell = files.get(Path::new("bin/busybox")).context("there is no busybox")?.clone();
        files.insert("bin/sh".into(), shell);
        Ok(files)
    }
}

/// Runs PostgreSQL's own load generator on the host, where it takes nothing from the node.
pub(crate) fn pgbench(arguments: &[OsString]) -> Result<()> {
    let root = POSTGRESQL.prepare()?.join("root");
    inside(&root, "/usr/lib/postgresql/17/bin/pgbench").args(arguments).run()
}

fn inside(root: &Path, program: &str) -> Command {
    let mut command = Command::new("unshare");
    command.args(["--pid", "--kill-child", "--mount-proc", "--root"]).arg(root).arg(program);
    command
}
