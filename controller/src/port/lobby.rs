//! Bounds the connections to one port that have shown no credential.
//!
//! Those that have shown one do not count, since any number of agents may be behind one address.

use std::net::IpAddr;

use foldhash::HashMap;

use super::Caller;

/// Over two seconds of token reviews, so that they never run dry after a failover.
const STRANGERS: usize = 1024;
/// The API server opens a connection for each pod of a burst.
pub(crate) const STRANGERS_PER_ADDRESS: usize = 256;

/// Oldest first.
#[derive(Default)]
pub(super) struct Lobby(Vec<(IpAddr, Caller)>);

impl Lobby {
    /// When it is full, the address with the most makes room for one that has fewer. Among equals
    /// the newcomer is refused, or a whole cluster's agents would push each other out for ever.
    pub(super) fn admit(&mut self, address: IpAddr) -> Option<Caller> {
        self.0.retain(|(_, caller)| caller.is_stranger());
        let own = self.0.iter().filter(|(from, _)| *from == address).count();
        if own >= STRANGERS_PER_ADDRESS {
            return None;
        }
        if self.0.len() >= STRANGERS {
            let (greediest, _) = self.greediest().filter(|&(_, count)| count > own + 1)?;
            let oldest = self.0.iter().position(|(from, _)| *from == greediest)?;
            self.0.remove(oldest).1.dismiss();
        }
        let caller = Caller::default();
        self.0.push((address, caller.clone()));
        Some(caller)
    }

    fn greediest(&self) -> Option<(IpAddr, usize)> {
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
    fn call(lobby: &mut Lobby, host: usize) -> Option<(Caller, impl Sized + use<>)> {
        let caller = lobby.admit(Ipv4Addr::from_bits(host as u32).into())?;
        let connection = caller.overstayed(Duration::ZERO);
        Some((caller, connection))
    }

    #[test]
    fn a_stranger_gives_up_its_place_by_leaving_or_by_showing_a_credential() {
        let mut lobby = Lobby::default();
        let mut open: Vec<_> = (0..STRANGERS).map_while(|_| call(&mut lobby, 1)).collect();
        assert_eq!(open.len(), STRANGERS_PER_ADDRESS);
        open.pop();
        open[0].0.vouch();
        let more: Vec<_> = (0..STRANGERS).map_while(|_| call(&mut lobby, 1)).collect();
        assert_eq!(more.len(), 2);
    }

    #[test]
    fn a_flood_from_many_addresses_makes_room_for_another_but_equals_keep_their_places() {
        let mut lobby = Lobby::default();
        let flood: Vec<_> = (0..STRANGERS * 2).filter_map(|n| call(&mut lobby, n % 32)).collect();
        assert_eq!(flood.len(), STRANGERS);
        let others: Vec<_> = (100..5000).filter_map(|host| call(&mut lobby, host)).collect();
        assert_eq!(others.len(), STRANGERS - 32);
        assert!(others.iter().all(|(caller, _)| caller.is_stranger()));
        assert_eq!(flood.iter().filter(|(caller, _)| caller.is_stranger()).count(), 32);
    }
}
