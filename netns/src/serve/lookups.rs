//! Groups DNS queries into look-ups. A resolver asks for A and AAAA, and may ask again; a fault on
//! one look-up must hit all of those, or the client would never see it.

use std::collections::VecDeque;
use std::time::Duration;

use hickory_proto::rr::RecordType;
use tokio_util::sync::CancellationToken;

use crate::LookupFault;

const REMEMBERED_LOOKUPS: usize = 256;
/// The queries of one look-up go out together. Only a lost one is sent again, up to this late.
const LONGEST_LOOKUP: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Lookups(VecDeque<Lookup>);

struct Lookup {
    name: String,
    began: Duration,
    queries: Vec<Asked>,
    fault: Option<LookupFault>,
    healed: Option<CancellationToken>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Asked {
    pub kind: RecordType,
    pub id: u16,
    /// The client's port.
    pub from: u16,
}

impl Lookups {
    /// The fault on the look-up that a query belongs to. `begin` is called if that is a new one.
    pub fn fault(
        &mut self,
        name: &str,
        query: Asked,
        now: Duration,
        begin: impl FnOnce() -> Option<(LookupFault, CancellationToken)>,
    ) -> Option<LookupFault> {
        let is_current = |lookup: &&mut Lookup| lookup.name == name && !lookup.is_over(now);
        let mut current: Vec<_> = self.0.iter_mut().rev().filter(is_current).collect();
        if let Some(repeated) = current.iter().find(|lookup| lookup.queries.contains(&query)) {
            return repeated.fault;
        }
        // Most resolvers ask from one port. Go's takes a port for each query.
        let same_port = current
            .iter()
            .position(|lookup| lookup.lacks(query.kind) && lookup.queries[0].from == query.from);
        let likeliest = current.get_mut(same_port.unwrap_or(0));
        if let Some(lookup) = likeliest.filter(|lookup| lookup.lacks(query.kind)) {
            lookup.queries.push(query);
            return lookup.fault;
        }

        if self.0.len() == REMEMBERED_LOOKUPS {
            self.0.pop_front();
        }
        let (fault, healed) = begin().unzip();
        self.0.push_back(Lookup {
            name: name.to_owned(),
            began: now,
            queries: vec![query],
            fault,
            healed,
        });
        fault
    }
}

impl Lookup {
    fn is_over(&self, now: Duration) -> bool {
        now.saturating_sub(self.began) >= LONGEST_LOOKUP
            || self.healed.as_ref().is_some_and(CancellationToken::is_cancelled)
    }

    fn lacks(&self, kind: RecordType) -> bool {
        // A and AAAA, with a browser's HTTPS or with gRPC's TXT and SRV.
        const MOST_TYPES: usize = 4;
        self.queries.len() < MOST_TYPES && self.queries.iter().all(|query| query.kind != kind)
    }
}

#[cfg(test)]
mod tests {
    use RecordType::{A, AAAA};

    use super::*;

    /// Which of these queries a fault on the first look-up hits, and how many look-ups there are.
    fn hits<const N: usize>(queries: [(RecordType, u16, u16); N]) -> ([bool; N], usize) {
        let (mut lookups, mut count) = (Lookups::default(), 0);
        let hits = queries.map(|(kind, id, from)| {
            let begin = || {
                count += 1;
                (count == 1).then(|| (LookupFault::ServerFailure, CancellationToken::new()))
            };
            lookups.fault("a.example", Asked { kind, id, from }, Duration::ZERO, begin).is_some()
        });
        (hits, count)
    }

    #[test]
    fn look_ups_at_the_same_time_are_told_apart_by_port() {
        let queries = [(A, 1, 70), (A, 2, 80), (AAAA, 3, 70), (AAAA, 4, 80)];
        assert_eq!(hits(queries), ([true, false, true, false], 2));
    }

    #[test]
    fn a_repeat_and_a_query_from_a_second_port_belong_to_the_look_up() {
        let queries = [(AAAA, 1, 70), (A, 2, 71), (A, 2, 71), (A, 3, 72)];
        assert_eq!(hits(queries), ([true, true, true, false], 2));
    }
}
