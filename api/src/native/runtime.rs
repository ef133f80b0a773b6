//! What a pod's template tells of a container's runtime, and of the memory that it may claim.
//!
//! Only the template's own text is seen: not ConfigMaps, the image's contents or start scripts.

use headroom_model::{Bytes, Ratio, Runtime, RuntimeKind, runtime::words};
use headroom_sizing::recommend::Claims;
use k8s_openapi::api::core::v1::{Container, EnvVar, PodSpec};

/// Prefixes of the environment variables that only one runtime, or its start scripts, reads.
const VARIABLES: [(&str, RuntimeKind); 12] = [
    ("JAVA_OPTS", RuntimeKind::Java),
    ("JAVA_TOOL_OPTIONS", RuntimeKind::Java),
    ("JDK_JAVA_OPTIONS", RuntimeKind::Java),
    ("JVM_", RuntimeKind::Java),
    ("SPRING_", RuntimeKind::Java),
    ("NODE_OPTIONS", RuntimeKind::Nodejs),
    ("NODE_ENV", RuntimeKind::Nodejs),
    ("DOTNET_", RuntimeKind::Dotnet),
    ("ASPNETCORE_", RuntimeKind::Dotnet),
    ("GOMEMLIMIT", RuntimeKind::Go),
    ("GOGC", RuntimeKind::Go),
    ("PYTHON", RuntimeKind::Python),
];
/// Images that hold a runtime, and are not named as its program is.
const IMAGES: [(&str, RuntimeKind); 6] = [
    ("openjdk", RuntimeKind::Java),
    ("eclipse-temurin", RuntimeKind::Java),
    ("amazoncorretto", RuntimeKind::Java),
    ("tomcat", RuntimeKind::Java),
    ("jetty", RuntimeKind::Java),
    ("aspnet", RuntimeKind::Dotnet),
];

pub fn claims(container: &Container, pod: &PodSpec) -> Claims {
    let variables = || container.env.iter().flatten();
    let command = || container.command.iter().chain(&container.args).flatten();
    let set = variables()
        .filter_map(|variable| Some([&variable.name, variable.value.as_ref()?]))
        .flatten();
    let flags = Runtime::from_settings(set.chain(command()).map(String::as_str));

    let by_variable = variables().filter_map(|variable| {
        VARIABLES.iter().find(|(start, _)| variable.name.starts_with(start)).map(|&(_, kind)| kind)
    });
    let by_command = command().flat_map(|text| words(text)).filter_map(RuntimeKind::of_program);
    let kind =
        by_variable.chain(by_command).max().max(container.image.as_deref().and_then(of_image));
    let heap_share = variables().any(sets_heap_to_limit).then_some(Ratio::ONE);
    let runtime = flags.join(Runtime { kind, heap: None, heap_share });
    Claims { runtime, volumes: memory_volumes(container, pod) }
}

fn of_image(image: &str) -> Option<RuntimeKind> {
    let name = image.rsplit('/').next()?.split([':', '@']).next()?;
    let known = IMAGES.iter().find(|&&(known, _)| known == name).map(|&(_, kind)| kind);
    known.or_else(|| RuntimeKind::of_program(name))
}

/// Whether it sets Go's heap to the memory limit. The downward API reads that once, at the start.
fn sets_heap_to_limit(variable: &EnvVar) -> bool {
    let source = variable.value_from.as_ref().and_then(|from| from.resource_field_ref.as_ref());
    variable.name == "GOMEMLIMIT" && source.is_some_and(|field| field.resource == "limits.memory")
}

/// The sum of the `sizeLimit`s of the container's writable volumes in memory. One with no limit
/// promises nothing, and what it holds is measured as usage.
fn memory_volumes(container: &Container, pod: &PodSpec) -> Bytes {
    let mounts = || container.volume_mounts.iter().flatten();
    (pod.volumes.iter().flatten())
        .filter(|volume| {
            mounts().any(|mount| mount.name == volume.name && mount.read_only != Some(true))
        })
        .filter_map(|volume| volume.empty_dir.as_ref())
        .filter(|directory| directory.medium.as_deref() == Some("Memory"))
        .filter_map(|directory| directory.size_limit.as_ref()?.0.parse::<Bytes>().ok())
        .sum()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn found(mut container: Value) -> Claims {
        container["name"] = "app".into();
        let volumes = json!([
            {"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": "64Mi"}},
            {"name": "disk", "emptyDir": {"sizeLimit": "9Gi"}},
        ]);
        let pod = json!({"containers": [container], "volumes": volumes});
        let pod: PodSpec = serde_json::from_value(pod).unwrap();
        claims(&pod.containers[0], &pod)
    }

    #[test]
    fn a_runtime_is_known_by_its_flags_its_variables_its_command_or_its_image() {
        let variable = |name, value| json!({"env": [{"name": name, "value": value}]});
        let limit = json!({"resourceFieldRef": {"resource": "limits.memory"}});
        let cases = [
            (variable("JAVA_TOOL_OPTIONS", "-Xms64m -Xmx512m"), "Java, with a heap of 512Mi"),
            (variable("GOMEMLIMIT", "900MiB"), "Go, with a heap of 900Mi"),
            (variable("JAVA_OPTS", "-Xmx$(HEAP)"), "Java"),
            (variable("NODE_NAME", "worker-1"), "generic"),
            (
                json!({"env": [{"name": "GOMEMLIMIT", "valueFrom": limit}]}),
                "Go, with a heap of 100% of the limit",
            ),
            (json!({"command": ["sh", "-c", "exec java -jar app.jar"]}), "Java"),
            (json!({"args": ["--maxmemory", "100mb"]}), "generic, with a heap of 100Mi"),
            (json!({"image": "registry.example:5000/base/eclipse-temurin:21"}), "Java"),
            (json!({"image": "node:22-slim"}), "Node.js"),
            (json!({"image": "prom/node-exporter:v1"}), "generic"),
        ];
        for (container, expected) in cases {
            assert_eq!(found(container.clone()).runtime.to_string(), expected, "{container}");
        }
    }

    #[test]
    fn only_a_volume_in_memory_is_a_claim() {
        let mounts =
            json!([{"name": "shm", "mountPath": "/a"}, {"name": "disk", "mountPath": "/b"}]);
        assert_eq!(found(json!({"volumeMounts": mounts})).volumes, Bytes::mib(64));
    }
}
