const GROUP_BITS: u32 = 12;

/// How many groups keys are dealt into. Workers own contiguous ranges of groups. Part of the stored format.
pub const KEY_GROUPS: u32 = 1 << GROUP_BITS;

/// The fixed hash of a key's MessagePack encoding: XXH3, 64 bits, seed 0. Part of the stored format.
#[inline]
pub fn key_hash(encoded: &[u8]) -> u64 {
    xxhash_rust::xxh3::xxh3_64(encoded)
}

/// The group of a key, from its MessagePack encoding: the top 12 bits of its [`key_hash`].
#[inline]
pub fn key_group(encoded: &[u8]) -> u32 {
    group_of_hash(key_hash(encoded))
}

#[doc(hidden)]
#[inline]
pub fn group_of_hash(hash: u64) -> u32 {
    (hash >> (64 - GROUP_BITS)) as u32
}

/// The least hash in a group.
#[doc(hidden)]
pub fn first_hash(group: u32) -> u64 {
    u64::from(group) << (64 - GROUP_BITS)
}
