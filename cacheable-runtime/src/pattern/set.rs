//! Keeps a list of reads short, at the price of their being reached by more writes.

use smallvec::SmallVec;

use super::{Pattern, Patterns};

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
    let has_one_shape =
        |a: &Pattern, b: &Pattern| a.table == b.table && a.columns().eq(b.columns());
    let mut shapes: SmallVec<[&Pattern; 8]> = SmallVec::new();
    for run in sorted.chunk_by(has_one_shape) {
        if !shapes.iter().any(|shape| has_one_shape(shape, &run[0])) {
            shapes.push(&run[0]);
        }
    }
    let is_wider = |shape: &Pattern, pattern: &Pattern| {
        shape.table == pattern.table && shape.terms.len() < pattern.terms.len()
    };
    if !shapes.iter().any(|shape| shapes.iter().any(|other| is_wider(shape, other))) {
        return;
    }
    let is_covered = |pattern: &Pattern| {
        shapes.iter().filter(|shape| is_wider(shape, pattern)).any(|shape| {
            let mut wider = pattern.clone();
            wider.terms.retain(|term| shape.value_of(term.column).is_some());
            wider.terms.len() == shape.terms.len() && sorted.binary_search(&wider).is_ok()
        })
    };
    let mut covered = sorted.iter().map(is_covered).collect::<Vec<_>>().into_iter();
    drop(shapes);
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
