use std::collections::HashMap;

use cacheable_runtime::cacheable;

use crate::support::now;
use crate::table::Table;

impl Table {
    #[cacheable(validate = (1..100).contains(&id))]
    fn in_range(&self, id: u64) -> Option<u64> {
        self.queries.record();
        Some(id)
    }

    #[cacheable(batch = in_range, validate = ids.len() <= 2)]
    fn few_in_range(&self, ids: &[u64]) -> HashMap<u64, u64> {
        self.queries.record();
        ids.iter().map(|&id| (id, id)).collect()
    }

    #[cacheable(validate = email.contains('@'))]
    async fn orders_of(&self, email: &str) -> Result<Vec<u64>, ()> {
        Ok(vec![self.queries.record()])
    }
}

#[test]
fn an_invalid_key_is_null_without_a_load_or_a_marker() {
    let table = Table::with([]);
    assert_eq!([0, 100, 7].map(|id| table.in_range(id)), [None, None, Some(7)]);
    let stats = table.in_range_cache().stats();
    assert_eq!((stats.validate_rejections, stats.loads, stats.null_entries), (2, 1, 0));
}

#[test]
fn an_invalid_key_is_null_even_if_it_has_an_entry() {
    let table = Table::with([]);
    table.in_range_cache().put(0, Some(0));
    assert_eq!(table.in_range(0), None);
}

#[test]
fn the_null_of_a_fallible_list_is_an_empty_success() {
    let table = Table::with([]);
    assert_eq!(now(table.orders_of("ada")), Ok(vec![]));
    assert_eq!(now(table.orders_of("ada@example.com")), Ok(vec![1]));
}

#[test]
fn an_invalid_batch_is_empty_and_marks_no_key() {
    let table = Table::with([]);
    assert_eq!(table.few_in_range(&[1, 2, 3]), HashMap::new());
    assert_eq!(table.few_in_range(&[1, 2]).len(), 2);
    assert_eq!((table.queries.count(), table.in_range_cache().stats().validate_rejections), (1, 3));
}
