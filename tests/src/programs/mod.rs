//! Real programs from Debian's packages, each with the load that it is put under.

mod load;
pub mod prediction;
pub mod probed;
mod running;
pub mod trials;

use headroom_model::{Allotment, Bytes, Millicores, Size};
use serde_json::{Value, json};

pub(crate) use self::{load::Load, running::Running};
use crate::{
    journal::PORT,
    workload::{APP, Kind, container, pod_spec},
};

/// The image that `cargo xtask` makes from the recipe of this name.
pub fn image_name(recipe: &str) -> String {
    format!("headroom.local/{recipe}:debian")
}

#[derive(Clone, Copy)]
pub struct Program {
    pub name: &'static str,
    pub(crate) image: &'static str,
    /// Run by a shell, so that only the node can see what it starts. It listens on [`PORT`].
    script: &'static str,
    /// The script's `$OPTIONS`.
    options: &'static str,
    pub(crate) load: Load,
    /// Requests a second, which an emulated node can serve three times over.
    pub(crate) rate: u32,
    /// Too little CPU for that load, but no less than the quarter that the growth ceiling can mend.
    /// Its memory limit is one that it, or runc in starting it, comes close to.
    pub(crate) tight: Size,
}

pub(crate) const fn size(cpu: [u64; 2], memory_mib: [u64; 2]) -> Size {
    Size {
        cpu: Allotment::new(Millicores(cpu[0]), Millicores(cpu[1])),
        memory: Allotment::new(Bytes::mib(memory_mib[0]), Bytes::mib(memory_mib[1])),
    }
}

/// Far more than any of the programs needs.
pub(crate) const GENEROUS: Size = size([400, 2000], [512, 1024]);

impl Program {
    pub const POSTGRESQL: Self = Self {
        name: "PostgreSQL",
        image: "postgresql",
        script: "bin=/usr/lib/postgresql/17/bin
            [ -e /data/pg/ready ] || {
              rm -rf /data/pg
              $bin/initdb --pgdata=/data/pg --no-sync --no-locale --auth=trust
              echo 'host all all all trust' >>/data/pg/pg_hba.conf
              touch /data/pg/ready
            }
            exec $bin/postgres -D /data/pg -h '*' -p 8080 -k /data -c jit=off $OPTIONS",
        options: "-c shared_buffers=32MB",
        load: Load::Transactions,
        rate: 20,
        tight: size([30, 150], [32, 64]),
    };
    pub const REDIS: Self = Self {
        name: "Redis",
        image: "redis",
        script: "exec redis-server --port 8080 --protected-mode no --dir /data --save 10 1",
        options: "",
        load: Load::Writes { bytes: 16 << 10, seconds: 20 },
        rate: 50,
        tight: size([20, 150], [12, 24]),
    };
    /// `$OPTIONS` is how many files it serves, and the KiB of each.
    pub const NGINX: Self = Self {
        name: "nginx",
        image: "nginx",
        script: "set -- $OPTIONS; mkdir -p /data/www; cd /data
            for file in $(seq $1); do dd if=/dev/zero of=www/$file bs=$2k count=1 2>/dev/null; done
            sync; if [ -e /proc/net/if_inet6 ]; then ipv6='listen [::]:8080;'; fi
            exec /usr/sbin/nginx -e stderr -p /data -c $(
              echo 'daemon off; pid pid; events {} http { access_log off; log_not_found off;
                client_body_temp_path a; proxy_temp_path b; fastcgi_temp_path c;
                uwsgi_temp_path d; scgi_temp_path e; keepalive_requests 1000000;
                server { listen 8080; '\"$ipv6\"' root www; try_files $uri $uri.html $uri.htm =404; } }' >conf
              echo conf)",
        options: "20 16",
        load: Load::FilesAndMisses { files: 20 },
        rate: 100,
        tight: size([10, 40], [4, 20]),
    };
    /// The H2 database, with 48 MB of rows on its heap.
    pub const JAVA: Self = Self {
        name: "JVM with no flags",
        image: "java",
        script: r#"cat >/data/start.sql <<SQL
              CREATE TABLE notes AS SELECT "X" id, SPACE(16000) || "X" body FROM SYSTEM_RANGE(1, 3000);
              CREATE INDEX ON notes (id);
              CREATE ALIAS serve FOR 'org.h2.tools.Server.main';
              CALL serve('-pg', '-pgAllowOthers', '-pgPort', '8080', '-key', 'postgres', 'mem:app');
SQL
            exec /usr/jre/bin/java $OPTIONS -cp /usr/share/java/h2.jar org.h2.tools.RunScript \
              -url 'jdbc:h2:mem:app;DB_CLOSE_DELAY=-1;MODE=PostgreSQL;DATABASE_TO_LOWER=TRUE' \
              -user app -password app -script /data/start.sql"#,
        options: "",
        load: Load::Lookups,
        rate: 10,
        tight: size([50, 200], [96, 192]),
    };
    pub const JAVA_WITH_XMX: Self =
        Self { name: "JVM with -Xmx", options: "-Xmx128m", ..Self::JAVA };
    pub const JAVA_WITH_A_PERCENTAGE: Self = Self {
        name: "JVM with MaxRAMPercentage",
        options: "-XX:MaxRAMPercentage=50",
        ..Self::JAVA
    };
    /// Express, serving a file.
    pub const NODEJS: Self = Self {
        name: "Node.js",
        image: "nodejs",
        script: r#"dd if=/dev/zero of=/data/1 bs=16k count=1
            exec /usr/bin/node -e 'express = require("express"); express().use(express.static("/data")).listen(8080)'"#,
        options: "",
        load: Load::FilesAndMisses { files: 1 },
        rate: 10,
        tight: size([30, 100], [24, 56]),
    };
    /// Caddy, serving a file.
    pub const GO: Self = Self {
        name: "Go",
        image: "go",
        script: "dd if=/dev/zero of=/data/1 bs=16k count=1
            exec caddy file-server --listen :8080 --root /data",
        options: "",
        load: Load::FilesAndMisses { files: 1 },
        rate: 40,
        tight: size([20, 60], [8, 20]),
    };
    pub const ALL: [Self; 8] = [
        Self::POSTGRESQL,
        Self::REDIS,
        Self::NGINX,
        Self::JAVA,
        Self::JAVA_WITH_XMX,
        Self::JAVA_WITH_A_PERCENTAGE,
        Self::NODEJS,
        Self::GO,
    ];

    pub(crate) const fn with(self, options: &'static str, load: Load, rate: u32) -> Self {
        Self { options, load, rate, ..self }
    }

    pub(crate) const fn running(self, script: &'static str) -> Self {
        Self { script, ..self }
    }

    /// The script and its options are in a ConfigMap, as they might be in an image: out of the
    /// template's sight.
    fn manifests(&self, name: &str, Size { cpu, memory }: Size) -> [Value; 2] {
        let mut resources = json!({
            "requests": {"cpu": cpu.request, "memory": memory.request},
            "limits": {"cpu": cpu.limit, "memory": memory.limit},
        });
        if let Some(limits) = resources["limits"].as_object_mut() {
            limits.retain(|_, limit| !limit.is_null());
        }
        let start = [r#"eval "$SCRIPT""#.to_owned()];
        let mut app = container(APP, &image_name(self.image), &start, &resources);
        app["envFrom"] = json!([{"configMapRef": {"name": name}}]);
        app["volumeMounts"] = json!([{"name": "data", "mountPath": "/data"}]);
        app["readinessProbe"] =
            json!({"tcpSocket": {"port": PORT}, "periodSeconds": 3, "timeoutSeconds": 10});
        let mut spec = pod_spec(&[app]);
        spec["volumes"] = json!([{"name": "data", "emptyDir": {}}]);
        let settings = json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": name},
            "data": {"SCRIPT": self.script, "OPTIONS": self.options, "HOME": "/data"},
        });
        [settings, Kind::Deployment.manifest(name, 1, &spec)]
    }
}
