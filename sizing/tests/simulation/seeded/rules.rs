//! Random LimitRanges and quotas.

use fastrand::Rng;
use headroom_model::{Allotment, Amount, Size};
use headroom_sizing::facts::{LimitRatio, Range, Ranges};

use crate::world::World;

pub(super) fn change(world: &mut World, rng: &mut Rng) {
    let [container_range, pod_range] =
        [1, 2].map(|scale| Ranges { cpu: range(scale, rng), memory: range(scale, rng) });
    let container_defaults = Size { cpu: some_of(16, rng), ..Size::default() };
    world.change_namespace(|shop| {
        (shop.container_range, shop.pod_range) = (container_range, pod_range);
        shop.container_defaults = container_defaults;
    });
    world.set_quota(Size { cpu: some_of(3, rng), memory: some_of(3, rng) });
}

fn range<A: Amount>(containers: u64, rng: &mut Rng) -> Range<A> {
    let mut amount = |units: std::ops::Range<u64>| {
        let unit = A::UNIT.get() * containers;
        (rng.u8(..8) == 0).then(|| A::new(rng.u64(units.start * unit..units.end * unit)))
    };
    let (min, max) = (amount(10..60), amount(400..1500));
    Range { min, max, max_ratio: (rng.u8(..6) == 0).then(|| LimitRatio(rng.u64(25..45) * 100)) }
}

/// Each value is set one time in `odds`.
fn some_of<A: Amount>(odds: u8, rng: &mut Rng) -> Allotment<A> {
    let [request, limit] =
        [(); 2].map(|()| (rng.u8(..odds) == 0).then(|| A::new(rng.u64(..1000) * A::UNIT.get())));
    Allotment { request, limit }
}
