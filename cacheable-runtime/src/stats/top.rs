//! The most frequent texts of a stream, in fixed memory: the Space-Saving algorithm of Metwally,
//! Agrawal and El Abbadi.

const TRACKED: usize = 64;
const REPORTED: usize = 10;
const LONGEST_TEXT: usize = 128;

#[derive(Default)]
pub(super) struct Top(Vec<Tally>);

struct Tally {
    text: String,
    count: u64,
    /// The part of `count` that belonged to the texts that this one replaced.
    inherited: u64,
}

impl Top {
    pub fn add(&mut self, mut text: String, count: u64) {
        text.truncate(text.floor_char_boundary(LONGEST_TEXT));
        text.shrink_to(LONGEST_TEXT);
        if let Some(tally) = self.0.iter_mut().find(|tally| tally.text == text) {
            tally.count += count;
        } else if self.0.len() < TRACKED {
            self.0.push(Tally { text, count, inherited: 0 });
        } else if let Some(least) = self.0.iter_mut().min_by_key(|tally| tally.count) {
            let inherited = least.count;
            *least = Tally { text, count: inherited + count, inherited };
        }
    }

    pub fn report(&self) -> Vec<(String, u64)> {
        let mut top: Vec<_> = self
            .0
            .iter()
            .map(|tally| (tally.text.clone(), tally.count - tally.inherited))
            .collect();
        top.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        top.truncate(REPORTED);
        top
    }
}
