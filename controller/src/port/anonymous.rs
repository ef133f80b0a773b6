//! Bounds the connections to one port that have shown no credential.
//!
//! Those that have shown one do not count, since any number of agents may be behind one address.

use std::net::IpAddr;

use foldhash::HashMap;

use super::Caller;

/// Over two seconds of token reviews, so that they never run dry after a failover.
const MOST: usize = 1024;
/// The API server opens a connection for each pod of a burst.
pub(crate) const MOST_PER_ADDRESS: usize = 256;

/// The connections that have shown no credential, oldest first.
#[derive(Default)]
pub(super) struct AnonymousCallers(Vec<(IpAddr, Caller)>);

impl AnonymousCallers {
    /// Accepts a connection if there is room. When full, it closes one from the address with the
    /// most. Among equals the newcomer is refused, or a cluster's agents would push each other out
    /// for ever.
    pub(super) fn admit(&mut self, address: IpAddr) -> Option<Caller> {
        self.0.retain(|(_, caller)| caller.is_anonymous());
        let own = self.0.iter().filter(|(from, _)| *from == address).count();
        if own >= MOST_PER_ADDRESS {
            return None;
        }
        if self.0.len() >= MOST {
            let (busiest, _) = self.busiest().filter(|&(_, count)| count > own + 1)?;
            let oldest = self.0.iter().position(|(from, _)| *from == busiest)?;
            self.0.remove(oldest).1.close();
        }
        let caller = Caller::default();
        self.0.push((address, caller.clone()));
        Some(caller)
    }

    fn busiest(&self) -> Option<(IpAddr, usize)> {
        let mut counts = HashMap::default();
        for &(address, _) in &self.0 {
            *counts.entry(address).or_default() += 1;
        }
        counts.into_iter().max_by_key(|&(_, count)| count)
    }
}

#[cfg(test)]
mod tests {
    use std::{net::Ipv4Addr, time::Duration};

    use super::*;

    /// The caller, and what keeps it connected.
    fn call(anonymous: &mut AnonymousCallers, host: usize) -> Option<(Caller, impl Sized + use<>)> {
        let caller = anonymous.admit(Ipv4Addr::from_bits(host as u32).into())?;
        let connection = caller.timed_out(Duration::ZERO);
        Some((caller, connection))
    }

    #[test]
    fn an_anonymous_caller_gives_up_its_place_by_leaving_or_by_showing_a_credential() {
        let mut anonymous = AnonymousCallers::default();
        let mut open: Vec<_> = (0..MOST).map_while(|_| call(&mut anonymous, 1)).collect();
        assert_eq!(open.len(), MOST_PER_ADDRESS);
        open.pop();
        open[0].0.authenticate();
        let more: Vec<_> = (0..MOST).map_while(|_| call(&mut anonymous, 1)).collect();
        assert_eq!(more.len(), 2);
    }

    #[test]
    fn a_flood_from_many_addresses_makes_room_for_another_but_equals_keep_their_places() {
        let mut anonymous = AnonymousCallers::default();
        let flood: Vec<_> = (0..MOST * 2).filter_map(|n| call(&mut anonymous, n % 32)).collect();
        assert_eq!(flood.len(), MOST);
        let others: Vec<_> = (100..5000).filter_map(|host| call(&mut anonymous, host)).collect();
        assert_eq!(others.len(), MOST - 32);
        assert!(others.iter().all(|(caller, _)| caller.is_anonymous()));
        assert_eq!(flood.iter().filter(|(caller, _)| caller.is_anonymous()).count(), 32);
    }
}
