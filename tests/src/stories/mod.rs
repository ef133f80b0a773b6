//! Each story waits for outcomes and checks them in the cgroup's files. Delays are told, never judged.

mod accounting;
mod autoscaler;
mod brake;
mod calibration;
mod claims;
mod cpu;
mod deploy;
mod full_node;
mod infeasible;
mod isolation;
mod memory;
mod namespace;
mod programs;
mod restart;
mod rollout;

pub use accounting::{given_up, locked, read_twice};
pub use autoscaler::{Case, boosted_under_an_hpa};
pub use brake::{
    held_until_the_deadline, killed_at_the_ceiling, let_go, page_cache_at_the_brake, rescued,
    yields_to_a_foreign_value,
};
pub use calibration::thirteen_burners;
pub use claims::{
    claimed_and_freed, claimed_beside_an_init_container, claimed_of_a_guaranteed_pod,
};
pub use cpu::{guaranteed, only_recommended, throttled};
pub use deploy::redeployed_and_restored;
pub use full_node::{deferred_by_the_kubelet, held_by_the_ledger};
pub use infeasible::{refused_for_exclusive_cores, refused_for_swap};
pub use isolation::agent_is_powerless;
pub use memory::{oom_loop, raised_while_down, worker_killed};
pub use namespace::{
    cut_no_further_than_a_pod_can_start, raised_at_the_largest_ratio,
    raised_to_a_fractional_maximum, restarted_one_at_a_time,
};
pub use programs::{
    failed_start, hot_data, nginx_with_misses, sized_from_both_sides, spike, streaming_under_mglru,
    streaming_under_the_classic_lru,
};
pub use restart::{history_kept, reverted_by_a_new_controller};
pub use rollout::{harmed_canary, promoted, reverted};

pub type Story = fn(&crate::stage::Stage) -> anyhow::Result<()>;
