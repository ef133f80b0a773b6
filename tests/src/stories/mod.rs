//! Each story waits for outcomes and checks them in the cgroup's files. Delays are told, never judged.

mod accounting;
mod autoscaler;
mod brake;
mod calibration;
mod cpu;
mod deploy;
mod full_node;
mod isolation;
mod memory;
mod programs;
mod restart;
mod rollout;

pub use accounting::{given_up, locked, read_twice};
pub use autoscaler::Case;
pub use brake::{
    held_until_the_deadline, killed_at_the_ceiling, let_go, page_cache_at_the_brake, rescued,
    yields_to_a_foreign_value,
};
pub use calibration::thirteen_burners;
pub use cpu::{guaranteed, only_recommended, throttled};
pub use deploy::redeployed_and_restored;
pub use full_node::{deferred_by_the_kubelet, held_by_the_ledger};
pub use isolation::agent_is_powerless;
pub use memory::{oom_loop, raised_while_down, worker_killed};
pub use programs::{
    failed_start, hot_data, nginx_with_misses, sized_from_both_sides, spike, streaming_under_mglru,
    streaming_under_the_classic_lru,
};
pub use restart::{history_kept, reverted_by_a_new_controller};
pub use rollout::{harmed_canary, promoted, reverted};

pub type Story = fn(&crate::stage::Stage) -> anyhow::Result<()>;
