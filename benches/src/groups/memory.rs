//! Bytes and allocations, as the allocator is asked for them. Its own overhead is not counted.

use std::pin::pin;
use std::task::{Context, Waker};

use allocation_counter::{AllocationInfo, measure};

use super::hits::ROWS;
use crate::harness::with_commas;
use crate::report::{Figures, Row, Target, Unit, Who};
use crate::repos::tables::{ByEmail, ById, Table};
use crate::repos::{Field, Ours, Repo, bounded_set_ups};
use crate::settings::Settings;

pub fn per_entry(settings: &Settings) -> Vec<Row> {
    // Tables grow by doubling, so one size alone would flatter somebody.
    let sizes: &[u64] = settings.pick(&[10_000, 100_000, 1_000_000], &[10_000, 100_000]);
    let states = [("just filled", 1), ("after churn", 3)];
    let row = |capacity: u64, (state, turnover): (&str, u64)| {
        let bytes = bytes_held(capacity, turnover * capacity).into_iter();
        Row::new(
            format!("Memory per entry, {} entries, {state}", with_commas(capacity)),
            Unit::Bytes,
            bytes.map(|(who, bytes)| (who, bytes / capacity as f64)).collect(),
            Target::Within(1.0, Who::QuickCache),
        )
    };
    sizes.iter().flat_map(|&capacity| states.map(|state| row(capacity, state))).collect()
}

pub fn unused_method(_: &Settings) -> Vec<Row> {
    let row = |work, rows, target| Row::new(work, Unit::Bytes, bytes_held(ROWS, rows), target);
    vec![
        row("Memory of a cache whose methods are unused", 0, Target::Within(1.0, Who::QuickCache)),
        row("Memory with one entry, capacity 10,000", 1, Target::None),
    ]
}

pub fn allocations(_: &Settings) -> Vec<Row> {
    let ours = Ours::new(ROWS);
    let read_all = || {
        for id in 0..ROWS {
            // Polled by hand, since an executor would allocate. Nothing here has to wait.
            let call = pin!(ours.by_id_async(id)).poll(&mut Context::from_waker(Waker::noop()));
            assert!(call.is_ready());
        }
    };
    read_all();
    let asynchronous = vec![(Who::Ours, per_call(measure(read_all), ROWS))];

    let full = Field::<ById>::new(bounded_set_ups(), ROWS, 3 * ROWS);
    let misses = allocations_of(&full, ROWS, |repo| repo.read_range(3 * ROWS..4 * ROWS));

    let none = Target::Reach(0.0);
    vec![
        Row::new("Allocations per hit", Unit::Count, per_hit::<ById>(), none),
        Row::new("Allocations per hit, `&str` keys", Unit::Count, per_hit::<ByEmail>(), none),
        Row::new("Allocations per hit, async", Unit::Count, asynchronous, none),
        Row::new("Allocations per miss", Unit::Count, misses, Target::None),
    ]
}

/// The bytes that each set-up holds after being asked for this many different rows.
fn bytes_held(capacity: u64, rows: u64) -> Figures {
    let weigh = |set_up| {
        let mut field = Field::<ById>(Vec::new());
        let usage = measure(|| field = Field::new([set_up].into_iter(), capacity, rows));
        let list = field.0.capacity() * size_of_val(&field.0[0]);
        (field.0[0].0, usage.bytes_current as f64 - list as f64)
    };
    bounded_set_ups().map(weigh).collect()
}

fn per_hit<T: Table>() -> Figures {
    let keys = T::requests(ROWS);
    allocations_of(&Field::<T>::holding(ROWS), keys.len() as u64, |repo| repo.read(&keys))
}

fn allocations_of<T: Table>(field: &Field<T>, calls: u64, work: impl Fn(&dyn Repo<T>)) -> Figures {
    field.figures(|repo| per_call(measure(|| work(repo)), calls))
}

pub fn per_call(usage: AllocationInfo, calls: u64) -> f64 {
    usage.count_total as f64 / calls as f64
}
