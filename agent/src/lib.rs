//! Reads cgroup v2 and reports throttling, pressure and OOM kills.
