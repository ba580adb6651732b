//! Finds expired entries without a thread or a scan, for about a byte per entry.
//!
//! A binary tree keeps a lower bound on the deadlines in each block of entry ids. Removing an entry
//! leaves the bound too low, which costs only one needless look at that block.

use std::ops::Range;

use crate::table::BLOCK;
use crate::time::{NEVER, Nanos};

#[derive(Default)]
pub(super) struct Expiry {
    /// The root is at 1, the children of `n` at `2n` and `2n + 1`, the blocks in the second half.
    tree: Vec<Nanos>,
}

impl Expiry {
    fn blocks(&self) -> usize {
        self.tree.len() / 2
    }

    #[inline(always)]
    pub fn note(&mut self, id: u32, deadline: Nanos) {
        let block = (id / BLOCK) as usize;
        if block >= self.blocks() {
            self.resize(block + 1);
        }
        let mut node = self.blocks() + block;
        while node > 0 && deadline < self.tree[node] {
            self.tree[node] = deadline;
            node /= 2;
        }
    }

    /// Forgets the ids from `end` on.
    pub fn shrink(&mut self, end: u32) {
        self.resize(end.div_ceil(BLOCK) as usize);
    }

    #[cold]
    fn resize(&mut self, blocks: usize) {
        let (old, new) = (self.blocks(), blocks.next_power_of_two());
        let (mut tree, kept) = (vec![NEVER; 2 * new], old.min(new));
        tree[new..new + kept].copy_from_slice(&self.tree[old..old + kept]);
        for node in (1..new).rev() {
            tree[node] = tree[2 * node].min(tree[2 * node + 1]);
        }
        self.tree = tree;
    }

    #[inline]
    pub fn is_due(&self, now: Nanos) -> bool {
        self.tree.get(1).is_some_and(|&earliest| earliest <= now)
    }

    /// Forgets the earliest block and returns its ids. `note` those that have not expired again.
    pub fn take_earliest(&mut self) -> Range<u32> {
        let mut node = 1;
        while node < self.blocks() {
            node = 2 * node + usize::from(self.tree[2 * node + 1] < self.tree[2 * node]);
        }
        let first = (node - self.blocks()) as u32 * BLOCK;
        self.tree[node] = NEVER;
        while node > 1 {
            node /= 2;
            self.tree[node] = self.tree[2 * node].min(self.tree[2 * node + 1]);
        }
        first..first + BLOCK
    }
}
