//! Which of a container's requests and limits a resize by Headroom set last.

use headroom_model::{Allotment, Size};

/// The API server keeps this in the pod's `managedFields`, in the same write as the resize.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expect(clippy::struct_excessive_bools, reason = "any of them can hold at once")]
pub struct OwnValues {
    pub cpu_request: bool,
    pub cpu_limit: bool,
    pub memory_request: bool,
    pub memory_limit: bool,
}

impl OwnValues {
    /// Returns what they will be once Headroom has made this resize.
    pub fn after_resize(self, from: Size, to: Size) -> Self {
        Self {
            cpu_request: self.cpu_request || from.cpu.request != to.cpu.request,
            cpu_limit: self.cpu_limit || from.cpu.limit != to.cpu.limit,
            memory_request: self.memory_request || from.memory.request != to.memory.request,
            memory_limit: self.memory_limit || from.memory.limit != to.memory.limit,
        }
    }

    /// Returns `spec` with only these values set.
    pub(crate) fn of(self, Size { cpu, memory }: Size) -> Size {
        Size {
            cpu: Allotment {
                request: cpu.request.filter(|_| self.cpu_request),
                limit: cpu.limit.filter(|_| self.cpu_limit),
            },
            memory: Allotment {
                request: memory.request.filter(|_| self.memory_request),
                limit: memory.limit.filter(|_| self.memory_limit),
            },
        }
    }
}
