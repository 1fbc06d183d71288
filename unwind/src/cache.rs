//! What a thread remembers between walks. Both caches are empty when all their bytes are zero.

use core::ops::Range;

use crate::describe::{Description, Place};
use crate::rule::{Kind, Rule};

const WAYS: usize = 4;
const INITIAL_SETS: usize = 32;
const MAX_SETS: usize = 1024;

/// Interrupts land on any instruction, so a rule that holds for a whole block of this many bytes is
/// stored once, under the block's key. Return addresses are few, and each is its own key.
pub(crate) const BLOCK_BYTES: u64 = 64;
const BLOCK_MARK: u64 = 1 << 63;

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
        let rule = self.find(block_key(pc));
        if rule.kind != Kind::Missing {
            return rule;
        }
        self.find(instruction_key(pc))
    }

    /// The rule for generated code that has this `fingerprint`.
    pub fn get_generated(&self, fingerprint: u64) -> Rule {
        self.find(generated_key(fingerprint))
    }

    pub fn insert_generated(&mut self, fingerprint: u64, rule: Rule) {
        self.insert_key(generated_key(fingerprint), rule);
    }

    /// Remembers `rule` for `place`, which lies in the `range` of addresses that share it.
    pub fn insert(&mut self, place: Place, range: &Range<u64>, rule: Rule) {
        let block_start = place.address & !(BLOCK_BYTES - 1);
        let key = if !place.interrupted {
            place.address
        } else if range.start <= block_start && block_start | (BLOCK_BYTES - 1) < range.end {
            block_key(place.address)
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
        (mix(key) >> 40) as usize & self.mask()
    }
}

/// A hash whose high bits are the best.
#[inline(always)]
pub(crate) fn mix(value: u64) -> u64 {
    value.wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

fn block_key(pc: u64) -> u64 {
    BLOCK_MARK | (pc & !(BLOCK_BYTES - 1))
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

    pub fn get(&self, place: Place) -> Option<&Description> {
        let mut filled = self.keys.iter().take(self.inserted);
        let index = filled.position(|(range, interrupted)| {
            range.contains(&place.address) && *interrupted == place.interrupted
        })?;
        self.descriptions.get(index)
    }

    pub fn insert(&mut self, place: Place, description: &Description) {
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
