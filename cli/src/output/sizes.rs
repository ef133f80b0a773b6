//! Changes of size, in the few characters that a table has room for.

use headroom_model::{Allotment, Amount};

/// A request or a limit: `500m -> 200m`, or `500m` if it stays, or `-` if it is not set.
pub(crate) fn shift<A: Amount>(from: Option<A>, to: Option<A>) -> String {
    let text = |it: Option<A>| it.map_or_else(|| "-".into(), |it| it.to_string());
    if from == to { text(from) } else { format!("{} -> {}", text(from), text(to)) }
}

/// Both, as request/limit: `500m/1 -> 200m/1`.
pub(crate) fn change<A: Amount>(from: Allotment<A>, to: Allotment<A>) -> String {
    if from == to { from.to_string() } else { format!("{from} -> {to}") }
}
