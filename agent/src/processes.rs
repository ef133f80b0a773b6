//! Finds the runtime of a container in the command lines of its processes.
//!
//! A command line may hold secrets, so nothing of it leaves this module but a [`Runtime`].

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::{Path, PathBuf},
    sync::{Arc, Weak, mpsc},
    thread,
};

use headroom_model::{Ratio, Runtime, RuntimeKind, runtime::words};
use headroom_proto::MAX_ENTRIES;
use parking_lot::Mutex;

/// The kernel lists the oldest first, and a server's workers repeat their parent's flags.
const MOST_PROCESSES: usize = 32;
/// A Java class path can come before the flags, and be very long.
const LONGEST_COMMAND_LINE: u64 = 256 << 10;

/// Reads on a thread of its own. Reading a command line takes its process's memory lock, which a
/// process that is stalled on memory can hold for seconds.
#[derive(Debug)]
pub struct Processes(mpsc::SyncSender<Weak<Entry>>);

#[derive(Debug)]
struct Entry {
    cgroup: PathBuf,
    runtime: Mutex<Runtime>,
}

/// One container's runtime, as last read.
#[derive(Debug)]
pub(crate) struct RuntimeWatch {
    entry: Arc<Entry>,
    queue: mpsc::SyncSender<Weak<Entry>>,
}

impl Processes {
    /// `proc` is where the host's processes are shown.
    pub fn start(proc: PathBuf) -> io::Result<Self> {
        let (queue, asked) = mpsc::sync_channel::<Weak<Entry>>(MAX_ENTRIES);
        thread::Builder::new().name("processes".into()).spawn(move || {
            for entry in asked.iter().filter_map(|entry| entry.upgrade()) {
                let runtime = runtime_in(&entry.cgroup, &proc);
                *entry.runtime.lock() = runtime;
            }
        })?;
        Ok(Self(queue))
    }

    pub(crate) fn watch(&self, cgroup: &Path) -> RuntimeWatch {
        let entry = Arc::new(Entry { cgroup: cgroup.into(), runtime: Mutex::default() });
        let watch = RuntimeWatch { entry, queue: self.0.clone() };
        watch.refresh();
        watch
    }
}

impl RuntimeWatch {
    pub(crate) fn latest(&self) -> Runtime {
        *self.entry.runtime.lock()
    }

    /// Never waits. If the queue is full, the last reading stands until the next call.
    pub(crate) fn refresh(&self) {
        self.queue.try_send(Arc::downgrade(&self.entry)).ok();
    }
}

fn runtime_in(cgroup: &Path, proc: &Path) -> Runtime {
    let Ok(list) = File::open(cgroup.join("cgroup.procs")) else { return Runtime::default() };
    let pids = BufReader::new(list).lines().map_while(|line| line.ok()?.parse::<u32>().ok());
    let runtimes = pids.take(MOST_PROCESSES).filter_map(|pid| {
        let mut line = Vec::new();
        let file = File::open(proc.join(pid.to_string()).join("cmdline")).ok()?;
        file.take(LONGEST_COMMAND_LINE).read_to_end(&mut line).ok()?;
        runtime_of(&String::from_utf8_lossy(&line))
    });
    runtimes.reduce(side_by_side).unwrap_or_default()
}

/// A shell that started the runtime has the same flags in its own line, and must not count too.
fn runtime_of(command_line: &str) -> Option<Runtime> {
    let kind = RuntimeKind::of_program(words(command_line).next()?)?;
    let flags = Runtime::from_settings([command_line]);
    Some(if flags.kind == Some(kind) { flags } else { Runtime::of_kind(Some(kind)) })
}

/// Heaps add up, and one that is unknown leaves the sum unknown. Python has none to add.
fn side_by_side(one: Runtime, other: Runtime) -> Runtime {
    let joined = one.join(other);
    let python = Some(RuntimeKind::Python);
    if one.kind == python || other.kind == python {
        return joined;
    }
    let share = |(one, other): (Ratio, Ratio)| {
        Ratio::from_basis_points(one.basis_points() + other.basis_points())
    };
    Runtime {
        heap: one.heap.zip(other.heap).map(|(one, other)| one + other),
        heap_share: one.heap_share.zip(other.heap_share).map(share),
        ..joined
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn seen(command_lines: &[&str]) -> String {
        let root = tempfile::tempdir().unwrap();
        // Another PID namespace's process is listed as 0, and 99 has just ended.
        let mut pids = vec!["0".to_owned(), "99".to_owned()];
        for (pid, line) in (1..).zip(command_lines) {
            let process = root.path().join(format!("{pid}"));
            fs::create_dir(&process).unwrap();
            fs::write(process.join("cmdline"), line.replace('|', "\0")).unwrap();
            pids.push(format!("{pid}"));
        }
        fs::write(root.path().join("cgroup.procs"), pids.join("\n")).unwrap();
        runtime_in(root.path(), root.path()).to_string()
    }

    #[test]
    fn flags_that_a_start_script_expanded_are_found_once() {
        let lines = ["sh|-c|java -Xmx512m -jar app.jar|", "/opt/bin/java|-Xmx512m|-jar|app.jar|"];
        assert_eq!(seen(&lines), "Java, with a heap of 512Mi");
    }

    #[test]
    fn heaps_add_up_and_a_small_helper_does_not_stand_for_an_unknown_one() {
        let worker = "node|--max-old-space-size=100|worker.js|";
        assert_eq!(seen(&[worker, "python3|x.py|", worker]), "Node.js, with a heap of 200Mi");
        assert_eq!(seen(&["java|-jar|app.jar|", "java|-Xmx16m|Probe|", worker]), "Java");
    }

    #[test]
    fn other_programs_and_their_arguments_say_nothing() {
        assert_eq!(seen(&["/pause|", "", "grep|java|-Xmx1g|"]), "generic");
        assert_eq!(seen(&["node|launcher.js|-Xmx1g|"]), "Node.js");
    }
}
