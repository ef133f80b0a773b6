//! Made-up parts of a workload's status.

use headroom_api::built_in_settings;
use headroom_model::{Amount, Capacity, Size};
use headroom_sizing::{
    outcome::{Advice, Grade, Raises, Reach, Requests},
    recommend::Recommendation,
};

/// Returns the advice for a container with this original, current and reachable size.
pub fn advice(sizes: [Size; 3], replicas: u32, recommendation: Recommendation) -> Advice {
    let total = |size: Size| Capacity {
        cpu: size.cpu.request.unwrap_or_default().scale(replicas.into()),
        memory: size.memory.request.unwrap_or_default().scale(replicas.into()),
    };
    let [original, current, reachable] = sizes.map(total);
    let requests = Requests { original, current, reachable, recommended: reachable };
    let monthly_savings = requests.monthly_savings(&built_in_settings().prices);
    let (grade, [original, current, size]) = (Some(Grade::of(requests)), sizes);
    let reach = Reach { size, template: size, requests, monthly_savings, grade, ..<_>::default() };
    let raises = Raises::default();
    let role = <_>::default();
    Advice { role, original, current, in_force: current, raises, recommendation, replicas, reach }
}
