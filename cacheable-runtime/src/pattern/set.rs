//! Keeps a list of reads short, at the price of their being reached by more writes.

use super::{Digests, Pattern, Patterns};

/// Leaves at most `limit` patterns, or one for each table, that cover all of the given ones.
pub(crate) fn simplify(patterns: &mut Patterns, limit: usize) {
    if patterns.len() < 2 {
        return;
    }
    patterns.sort_unstable();
    patterns.dedup();
    remove_covered(patterns);
    // Sorting has put the calls of each method together, as it has the rows of each table.
    merge_largest(patterns, limit, |a, b| a.table == b.table && a.method() == b.method());
    merge_largest(patterns, limit, |a, b| a.table == b.table);
}

/// Without this, what was merged once would fill up again at each level of a recursion.
fn remove_covered(sorted: &mut Patterns) {
    let mut shapes: Vec<(_, Digests)> =
        sorted.iter().map(|pattern| (pattern.table, pattern.columns().collect())).collect();
    shapes.dedup();
    shapes.sort_unstable();
    shapes.dedup();
    let is_covered = |pattern: &Pattern| {
        let is_wider = |(table, columns): &&(_, Digests)| {
            *table == pattern.table && columns.len() < pattern.terms.len()
        };
        shapes.iter().filter(is_wider).any(|(_, columns)| {
            let mut wider = pattern.clone();
            wider.terms.retain(|term| columns.contains(&term.column));
            wider.terms.len() == columns.len() && sorted.binary_search(&wider).is_ok()
        })
    };
    let mut covered = sorted.iter().map(is_covered).collect::<Vec<_>>().into_iter();
    sorted.retain(|_| covered.next() == Some(false));
}

/// Replaces group after group with what its patterns have in common, such as their tenant.
fn merge_largest(
    sorted: &mut Patterns,
    limit: usize,
    is_one_group: fn(&Pattern, &Pattern) -> bool,
) {
    let mut excess = sorted.len().saturating_sub(limit);
    if excess == 0 {
        return;
    }
    let mut groups: Vec<_> = sorted.chunk_by(is_one_group).collect();
    groups.sort_by_key(|group| group.len());
    let mut kept = Vec::new();
    while let Some(group) = groups.pop() {
        if excess == 0 {
            kept.extend_from_slice(group);
            continue;
        }
        let mut merged = group[0].clone();
        merged.terms.retain(|term| group.iter().all(|pattern| pattern.terms.contains(term)));
        kept.push(merged);
        excess = excess.saturating_sub(group.len() - 1);
    }
    kept.sort_unstable();
    *sorted = kept.into();
}
