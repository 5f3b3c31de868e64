//! Who takes part in an attempt of an elastic cluster, and in which order.

use serde::{Deserialize, Serialize};

/// One run of a process that has joined. Members sort by age, which only decides who calls whom.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Member {
    /// In milliseconds since 1970, by its own clock.
    pub started: u64,
    /// Random.
    pub id: u64,
    pub address: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Roster {
    /// Random.
    pub id: u64,
    /// By process. The first coordinates.
    pub members: Vec<Member>,
}

/// Chooses at most `room` of those who wait. Spares have usually called first, and must not push members out.
pub(super) fn admit(before: &[Member], mut waiting: Vec<Member>, room: usize) -> Vec<Member> {
    if waiting.len() > room {
        waiting.sort_by_cached_key(|member| before.iter().all(|known| known.address != member.address));
        waiting.truncate(room);
    }
    waiting
}

/// Orders the coordinator and the others so that few key groups move.
///
/// Each process owns one range of groups, in this order. So those who stay keep their order, newcomers take the places
/// of those who have gone, and the rest are spread evenly. A process with a known address may still have its cache.
pub(super) fn arrange(before: &[Member], coordinator: &Member, mut others: Vec<Member>) -> Vec<Member> {
    let mut take = |address: &str| others.extract_if(.., |member| member.address == address).next();
    let mut places: Vec<Option<Member>> = before.iter().map(|member| take(&member.address)).collect();
    match places.first_mut() {
        Some(first) => others.extend(first.replace(coordinator.clone())),
        None => places.push(Some(coordinator.clone())),
    }
    let mut members: Vec<Member> =
        places.into_iter().filter_map(|place| place.or_else(|| others.pop())).collect();
    let (staying, joining) = (members.len(), others.len());
    for (index, member) in others.into_iter().enumerate() {
        let after = ((2 * index + 1) * staying).div_ceil(2 * joining);
        members.insert(after + index, member);
    }
    members
}

#[cfg(test)]
mod tests {
    use super::*;

    fn members(names: &str) -> Vec<Member> {
        names.chars().map(|name| Member { started: 0, id: name as u64, address: name.into() }).collect()
    }

    /// The first of `present` coordinates.
    fn arranged(before: &str, present: &str) -> String {
        let mut others = members(present);
        let coordinator = others.remove(0);
        arrange(&members(before), &coordinator, others).into_iter().map(|member| member.address).collect()
    }

    #[test]
    fn spares_get_only_the_places_that_members_leave() {
        assert_eq!(admit(&members("abc"), members("xycb"), 2), members("cb"));
        assert_eq!(admit(&members("abc"), members("xyc"), 2), members("cx"));
    }

    #[test]
    fn those_who_stay_keep_their_order_and_newcomers_fill_the_gaps() {
        assert_eq!(arranged("", "a"), "a");
        assert_eq!(arranged("", "abc"), "abc");
        assert_eq!(arranged("abcd", "adcb"), "abcd");
        assert_eq!(arranged("abcd", "adb"), "abd");
        assert_eq!(arranged("abcd", "axdb"), "abxd");
        assert_eq!(arranged("abcd", "bdc"), "bcd");
        assert_eq!(arranged("abcd", "bdcx"), "bxcd");
        assert_eq!(arranged("abcd", "cabd"), "cbad");
        assert_eq!(arranged("abcd", "abcdx"), "abxcd");
        assert_eq!(arranged("abcd", "abcdxy"), "axbcyd");
    }
}
