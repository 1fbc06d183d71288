//! What a thread remembers between walks. Both caches are empty when all their bytes are zero.

use core::ops::Range;

use crate::arch::{BLOCK_BYTES, prefetch};
use crate::describe::{CodeAddress, Description};
use crate::rule::Rule;

const WAYS: usize = 4;
const INITIAL_SETS: usize = 32;
const MAX_SETS: usize = 1024;

/// Interrupts land on any instruction, so a rule is stored once for each block of code in which it
/// holds. The low bytes of its key say from where to where. Return addresses are few, and each is its
/// own key.
const BLOCK_MARK: u64 = 1 << 63;
const SPAN_BITS: u32 = 16;
/// The rows of a prologue would crowd their block's set, so they are stored by instruction.
const SHORTEST_SPAN_BYTES: u64 = 12;

#[derive(Clone, Copy)]
struct Entry {
    key: u64,
    rule: Rule,
}

/// One cache line of entries, newest first.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Set([Entry; WAYS]);

impl Set {
    const EMPTY: Self = Self(
        [Entry {
            key: 0,
            rule: Rule::MISSING,
        }; WAYS],
    );
}

/// A hash table of rules that starts in half a page and doubles as it fills, so that a thread's
/// resident memory, and the cost of clearing, follow the amount of code that it was seen in.
#[repr(C)]
pub(crate) struct RuleCache {
    /// The bits that doubling has added to the mask of a set's index.
    grown_mask: usize,
    insertions: usize,
    sets: [Set; MAX_SETS],
}

impl RuleCache {
    pub fn clear(&mut self) {
        self.grown_mask = 0;
        self.insertions = 0;
        self.sets[..INITIAL_SETS].fill(Set::EMPTY);
    }

    /// The rule for a return address's lookup address.
    #[inline(always)]
    pub fn get(&self, address: u64) -> Rule {
        // A garbage address must not pass for the key of a block.
        if address & BLOCK_MARK != 0 {
            return Rule::MISSING;
        }
        self.find(address)
    }

    #[inline(always)]
    pub fn get_interrupted(&self, pc: u64) -> Rule {
        let block = block_key(pc);
        let holds_pc = |entry: &&Entry| {
            let [first, last, ..] = entry.key.to_le_bytes();
            (entry.key ^ block) >> SPAN_BITS == 0
                && (first..=last).contains(&((pc % BLOCK_BYTES) as u8))
        };
        let entry = self.sets[self.index(block)].0.iter().find(holds_pc);
        entry.map_or_else(|| self.find(instruction_key(pc)), |entry| entry.rule)
    }

    #[inline(always)]
    pub fn prefetch_interrupted(&self, pc: u64) {
        prefetch(&self.sets[self.index(block_key(pc))]);
        prefetch(&self.sets[self.index(instruction_key(pc))]);
    }

    /// The rule for generated code that has this `fingerprint`.
    pub fn get_generated(&self, fingerprint: u64) -> Rule {
        self.find(generated_key(fingerprint))
    }

    pub fn insert_generated(&mut self, fingerprint: u64, rule: Rule) {
        self.insert_key(generated_key(fingerprint), rule);
    }

    /// Remembers `rule` for `place`, which lies in the `range` of addresses that share it.
    pub fn insert(&mut self, place: CodeAddress, range: &Range<u64>, rule: Rule) {
        let block_start = place.address & !(BLOCK_BYTES - 1);
        let key = if !place.interrupted {
            place.address
        } else if range.contains(&place.address) && range.end - range.start >= SHORTEST_SPAN_BYTES {
            let first = range.start.saturating_sub(block_start);
            let last = (range.end - block_start).min(BLOCK_BYTES) - 1;
            block_key(place.address) | first | last << 8
        } else {
            instruction_key(place.address)
        };
        self.insert_key(key, rule);
    }

    fn insert_key(&mut self, key: u64, rule: Rule) {
        self.insertions += 1;
        let set_count = self.mask() + 1;
        if self.insertions > set_count * WAYS / 2 && set_count < MAX_SETS {
            self.double(set_count);
        }
        self.push(Entry { key, rule });
    }

    #[inline(always)]
    fn find(&self, key: u64) -> Rule {
        let set = &self.sets[self.index(key)];
        let entry = set.0.iter().find(|entry| entry.key == key);
        entry.map_or(Rule::MISSING, |entry| entry.rule)
    }

    fn push(&mut self, entry: Entry) {
        let Set([first, second, third, _]) = self.sets[self.index(entry.key)];
        self.sets[self.index(entry.key)] = Set([entry, first, second, third]);
    }

    fn double(&mut self, set_count: usize) {
        self.grown_mask |= set_count;
        for index in 0..set_count {
            let old = core::mem::replace(&mut self.sets[index % MAX_SETS], Set::EMPTY);
            self.sets[(index + set_count) % MAX_SETS] = Set::EMPTY;
            for entry in old.0.into_iter().rev().filter(|entry| entry.key != 0) {
                self.push(entry);
            }
        }
    }

    #[inline(always)]
    fn mask(&self) -> usize {
        (self.grown_mask | (INITIAL_SETS - 1)) % MAX_SETS
    }

    #[inline(always)]
    fn index(&self, key: u64) -> usize {
        // All the spans of a block share a set.
        let is_block = key >> 61 == BLOCK_MARK >> 61;
        let shift = if is_block { SPAN_BITS } else { 0 };
        (mix(key >> shift) >> 40) as usize & self.mask()
    }
}

/// A hash whose high bits are the best.
#[inline(always)]
pub(crate) fn mix(value: u64) -> u64 {
    value.wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// With an empty span.
fn block_key(pc: u64) -> u64 {
    BLOCK_MARK | (pc / BLOCK_BYTES) << SPAN_BITS
}

/// Distinct from every block's key, and from every return address's.
fn instruction_key(pc: u64) -> u64 {
    BLOCK_MARK | BLOCK_MARK >> 1 | pc
}

/// Distinct from the other keys, as no address of user code has the third highest bit.
fn generated_key(fingerprint: u64) -> u64 {
    BLOCK_MARK | BLOCK_MARK >> 2 | fingerprint
}

const ROW_COUNT: usize = 16;

/// The last few descriptions that a compact rule could not replace, or that were slow to find.
#[repr(C)]
pub(crate) struct RowCache {
    inserted: usize,
    /// The places that each description is for, kept together so that a search reads little.
    keys: [(Range<u64>, bool); ROW_COUNT],
    descriptions: [Description; ROW_COUNT],
}

impl RowCache {
    pub fn clear(&mut self) {
        self.inserted = 0;
    }

    pub fn get(&self, place: CodeAddress) -> Option<&Description> {
        let mut filled = self.keys.iter().take(self.inserted);
        let index = filled.position(|(range, interrupted)| {
            range.contains(&place.address) && *interrupted == place.interrupted
        })?;
        self.descriptions.get(index)
    }

    pub fn insert(&mut self, place: CodeAddress, description: &Description) {
        // An analysis tells only of the instructions after its place, so ranges grow backwards.
        let mut filled = self.keys.iter().take(self.inserted);
        let superseded = filled.position(|(range, interrupted)| {
            range.end == description.range.end && *interrupted == place.interrupted
        });
        let index = superseded.unwrap_or(self.inserted) % ROW_COUNT;
        self.keys[index] = (description.range.clone(), place.interrupted);
        self.descriptions[index] = description.clone();
        self.inserted += usize::from(superseded.is_none());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_serves_its_own_range_within_one_block_and_nothing_else() {
        // SAFETY: all-zero bytes are an empty cache.
        let mut cache: RuleCache = unsafe { core::mem::zeroed() };
        let base = 0x7f00_1234_0000;
        for (start, length) in (0..BLOCK_BYTES)
            .step_by(7)
            .flat_map(|start| [1, 11, 12, 40, 700].map(|length| (base + start, length)))
        {
            let range = start..start + length;
            let address = start + length / 2;
            cache.clear();
            cache.insert(
                CodeAddress {
                    address,
                    interrupted: true,
                },
                &range,
                Rule::GENERAL,
            );
            for pc in base - 300..base + 1200 {
                let shares_block =
                    length >= SHORTEST_SPAN_BYTES && pc / BLOCK_BYTES == address / BLOCK_BYTES;
                let is_served = pc == address || (shares_block && range.contains(&pc));
                assert_eq!(
                    cache.get_interrupted(pc) == Rule::GENERAL,
                    is_served,
                    "{pc:#x}, {range:x?}"
                );
                assert!(cache.get(pc) == Rule::MISSING);
            }
        }
    }
}
