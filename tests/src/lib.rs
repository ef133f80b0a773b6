//! Tests that cross crates, and the workload that they run.
