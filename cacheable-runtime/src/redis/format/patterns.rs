//! A list of patterns, as 32-bit numbers: for each its table, how many columns it names, and those
//! with their values.

use crate::pattern::{Pattern, Term};

pub(crate) fn encode(patterns: &[Pattern]) -> Vec<u8> {
    let numbers = patterns.iter().flat_map(|pattern| {
        let terms = pattern.columns().zip(pattern.values()).flat_map(|(column, value)| {
            let term = Term { column, value }.for_other_nodes(pattern.table);
            [term.column, term.value]
        });
        [pattern.table, pattern.columns().count() as u32].into_iter().chain(terms)
    });
    numbers.flat_map(u32::to_be_bytes).collect()
}

pub(crate) fn decode(bytes: &[u8]) -> Option<Vec<Pattern>> {
    let (numbers, []) = bytes.as_chunks() else { return None };
    let (mut numbers, mut patterns) = (numbers.iter().copied().map(u32::from_be_bytes), Vec::new());
    while let Some(table) = numbers.next() {
        patterns.push((0..numbers.next()?).try_fold(Pattern::of(table), |pattern, _| {
            let term = Term { column: numbers.next()?, value: numbers.next()? };
            Some(pattern.with(term.for_this_node(table)))
        })?);
    }
    Some(patterns)
}
