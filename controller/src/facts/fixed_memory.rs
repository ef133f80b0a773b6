//! Finds memory that a container's settings let it claim, whatever it has used so far.
//!
//! Only the pod's own text is seen: not ConfigMaps, images or start scripts.

use headroom_model::{Amount, Bytes, Ratio};
use headroom_sizing::recommend::FixedMemory;
use k8s_openapi::api::core::v1::{Container, EnvVar, PodSpec};

const MIB: u64 = 1 << 20;

/// Settings that take a size, and how many bytes a bare number counts.
const SIZES: [(&str, u64); 9] = [
    ("-Xmx", 1),
    ("-XX:MaxHeapSize=", 1),
    ("--max-old-space-size=", MIB),
    ("--max_old_space_size=", MIB),
    ("GOMEMLIMIT=", 1),
    ("shared_buffers=", 8192),
    ("--innodb-buffer-pool-size=", 1),
    ("--innodb_buffer_pool_size=", 1),
    ("--maxmemory=", 1),
];
const PERCENTAGES: [&str; 2] = ["-XX:MaxRAMPercentage=", "--max-old-space-size-percentage="];

/// Where settings disagree the largest counts, since too much memory does the lesser harm.
pub(super) fn fixed_memory(
    container: &Container,
    pod: &PodSpec,
    limit: Option<Bytes>,
) -> Option<FixedMemory> {
    let settings = settings(container);
    let heap = settings.iter().filter_map(|setting| heap(setting)).max();
    let tied = container.env.iter().flatten().any(is_the_limit).then_some(Ratio::ONE);
    let share = settings.iter().filter_map(|setting| share(setting)).chain(tied).max();
    let volumes = memory_volumes(container, pod);
    match (heap, share, limit) {
        (Some(heap), ..) => Some(FixedMemory::Heap(heap + volumes)),
        (None, Some(share), Some(limit)) if volumes > Bytes(0) => {
            Some(FixedMemory::Heap(limit.scale(share.fraction()) + volumes))
        }
        (None, Some(share), _) => Some(FixedMemory::ShareOfLimit(share)),
        (None, None, _) => (volumes > Bytes(0)).then_some(FixedMemory::Heap(volumes)),
    }
}

/// Every word of the environment and command line, and each pair as `first=second`, which covers
/// both `NAME=value` and `--flag value`.
fn settings(container: &Container) -> Vec<String> {
    let env = container.env.iter().flatten();
    let env = env.filter_map(|variable| Some([&variable.name, variable.value.as_ref()?])).flatten();
    let texts = env.chain(container.command.iter().chain(&container.args).flatten());
    let separates = |c: char| c.is_whitespace() || matches!(c, '"' | '\'' | ';');
    let words: Vec<_> =
        texts.flat_map(|text| text.split(separates)).filter(|word| !word.is_empty()).collect();
    // In `OPTS=-Xmx1g`, as a shell line has it, the setting is the value.
    let values = words.iter().filter_map(|word| Some(word.split_once('=')?.1));
    let pairs = words.windows(2).map(|pair| pair.join("="));
    words.iter().copied().chain(values).map(str::to_owned).chain(pairs).collect()
}

fn heap(setting: &str) -> Option<Bytes> {
    let (text, bare) =
        SIZES.iter().find_map(|&(name, bare)| Some((setting.strip_prefix(name)?, bare)))?;
    let (number, suffix) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    // All these programs mean powers of two, or are overstated a little by them.
    let unit = match suffix.to_ascii_lowercase().as_str() {
        "" => bare,
        "b" => 1,
        "k" | "kb" | "kib" => 1 << 10,
        "m" | "mb" | "mib" => MIB,
        "g" | "gb" | "gib" => 1 << 30,
        "t" | "tb" | "tib" => 1 << 40,
        _ => return None,
    };
    number.parse::<u64>().ok()?.checked_mul(unit).filter(|&bytes| bytes > 0).map(Bytes)
}

fn share(setting: &str) -> Option<Ratio> {
    let text = PERCENTAGES.iter().find_map(|name| setting.strip_prefix(name))?;
    let percent = text.parse::<f64>().ok().filter(|percent| (0.01..=100.0).contains(percent))?;
    Some(Ratio::from_basis_points((percent * 100.0).round() as u32))
}

/// The downward API reads the limit once, when the container starts.
fn is_the_limit(variable: &EnvVar) -> bool {
    let source = variable.value_from.as_ref().and_then(|from| from.resource_field_ref.as_ref());
    variable.name == "GOMEMLIMIT" && source.is_some_and(|field| field.resource == "limits.memory")
}

/// A volume with no `sizeLimit` promises nothing; what it holds is measured as usage.
fn memory_volumes(container: &Container, pod: &PodSpec) -> Bytes {
    let mounts = || container.volume_mounts.iter().flatten();
    (pod.volumes.iter().flatten())
        .filter(|volume| mounts().any(|it| it.name == volume.name && it.read_only != Some(true)))
        .filter_map(|volume| volume.empty_dir.as_ref())
        .filter(|directory| directory.medium.as_deref() == Some("Memory"))
        .filter_map(|directory| directory.size_limit.as_ref()?.0.parse::<Bytes>().ok())
        .sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::facts::yaml;

    fn found(container: &str) -> Option<FixedMemory> {
        let pod: PodSpec = yaml(&format!(
            "
            containers: [{{name: app, {container}}}]
            volumes:
            - {{name: shm, emptyDir: {{medium: Memory, sizeLimit: 64Mi}}}}
            - {{name: disk, emptyDir: {{sizeLimit: 9Gi}}}}
            "
        ));
        fixed_memory(&pod.containers[0], &pod, Some(Bytes::mib(1000)))
    }

    #[test]
    fn heaps_are_found_however_they_are_passed() {
        let cases = [
            ("env: [{name: JAVA_TOOL_OPTIONS, value: -Xms64m -Xmx512m}]", 512),
            ("command: [sh, -c, 'exec java -Xmx2G -jar app.jar']", 2048),
            ("command: [sh, -c, 'OPTS=-Xmx1g run']", 1024),
            ("args: [-XX:MaxRAMPercentage=75, -Xmx300m, -Xmx200m]", 300),
            ("env: [{name: NODE_OPTIONS, value: --max-old-space-size=1536}]", 1536),
            ("env: [{name: GOMEMLIMIT, value: 900MiB}]", 900),
            ("args: [-c, shared_buffers=256MB]", 256),
            ("args: [--maxmemory, 100mb]", 100),
            ("volumeMounts: [{name: shm, mountPath: /a}, {name: disk, mountPath: /b}]", 64),
            ("args: [-Xmx100m], volumeMounts: [{name: shm, mountPath: /a}]", 164),
            ("args: [-XX:MaxRAMPercentage=50], volumeMounts: [{name: shm, mountPath: /a}]", 564),
        ];
        for (container, mib) in cases {
            assert_eq!(found(container), Some(FixedMemory::Heap(Bytes::mib(mib))), "{container}");
        }
    }

    #[test]
    fn a_heap_that_follows_the_limit_is_a_share_of_it() {
        let java = found("args: [-XX:MaxRAMPercentage=62.5]");
        assert_eq!(java, Some(FixedMemory::ShareOfLimit(Ratio::from_basis_points(6250))));
        let go =
            "env: [{name: GOMEMLIMIT, valueFrom: {resourceFieldRef: {resource: limits.memory}}}]";
        assert_eq!(found(go), Some(FixedMemory::ShareOfLimit(Ratio::ONE)));
    }

    #[test]
    fn a_setting_that_is_no_size_is_passed_over() {
        let odd = [
            "args: [-Xmx, '-Xmx$(HEAP)', -Xmx99999999999999999999g, -Xmxé]",
            "args: [-XX:MaxRAMPercentage=NaN, -XX:MaxRAMPercentage=-5, --maxmemory, '0']",
            "env: [{name: GOMEMLIMIT, value: 'off'}]",
        ];
        assert_eq!(odd.map(found), [None; 3]);
    }
}
