//! The two ends of a batch that know its types: looking its keys up, and building its answer.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, Hash};
use std::mem;
use std::ops::ControlFlow;

use crate::engine::miss::{ErrorSharing, Keys, Loaded, Miss, Request, Step};
use crate::engine::{Answered, AnyKey, BoundKeys, Options, Scope};
use crate::handle::{Conversions, Handle};
use crate::pattern::loose_hash;
use crate::shard::{Failure, Freshness};
use crate::stats::Counter;
use crate::table::Item;
use crate::types::{Answer, AnyItem, Key, Layout, Value, restore};

const KEYS_PER_CLOCK_READ: usize = 16;

/// One call of a batch method.
pub struct Batch<'a, K: Key, T, S> {
    keys: &'a [K::Stored],
    found: HashMap<K::Stored, T, S>,
    bypasses: bool,
    /// Whether a key that the body leaves out can be stored as the null.
    omitted_is_null: bool,
    /// Whether a row is stored in a `Some`, as it is where `None` is a value beside `not_found`.
    wraps: bool,
    is_null: fn(&dyn AnyItem) -> bool,
    /// `None` if the store had every key.
    miss: Option<Box<Miss<'a>>>,
}

struct Slice<'a, K: Key>(&'a Scope<dyn BoundKeys<K>>, &'a [K::Stored]);

impl<K: Key> Keys for Slice<'_, K> {
    fn with_key(&self, position: usize, act: &mut dyn FnMut(&dyn AnyKey)) {
        self.0.keys.with_key(K::view(&self.1[position]), act);
    }
}

impl<'a, K, T, S> Batch<'a, K, T, S>
where
    K: Key<Stored: Hash + Eq + Clone>,
    T: Value,
    S: BuildHasher + Default,
{
    fn new<V>(handle: &Handle<K, V>, keys: &'a [K::Stored]) -> Self {
        Self {
            keys,
            found: HashMap::default(),
            bypasses: false,
            omitted_is_null: false,
            wraps: false,
            is_null: handle.1.is_null,
            miss: None,
        }
    }

    /// A batch that hands all its keys to the body, and the body's answer to the caller.
    pub fn bypassing<V>(handle: &'a Handle<K, V>, keys: &'a [K::Stored]) -> Self {
        handle.0.keys.method().core().note_bypassed(keys.len());
        Self { bypasses: true, ..Self::new(handle, keys) }
    }

    /// Answers what it can from the store. Of the batch's own `options`, only those for loads count.
    /// `L` is the layout that the value has by its type alone.
    pub fn look_up<V: Value, L: Layout>(
        handle: &'a Handle<K, V>,
        _: L,
        keys: &'a [K::Stored],
        is_valid: bool,
        options: Options,
        caller: impl Fn() -> Option<String>,
    ) -> Self {
        let Conversions { has_null, null_is_error, unwraps, .. } = handle.1;
        let (scope, method) = (&*handle.0, handle.0.keys.method());
        let (meter, bypasses) = (&method.core().meter, method.core().is_bypassed());
        // Beside `not_found`, an omitted key could mean that error, or else `None` or an empty `Vec`.
        let omitted_is_null = has_null && !(null_is_error && L::HAS_NULL);
        let wraps = L::UNWRAPS && !unwraps;
        let mut batch = Self { bypasses, omitted_is_null, wraps, ..Self::new(handle, keys) };
        if bypasses {
            method.core().note_unused(keys.len());
            return batch;
        }
        if !is_valid {
            for key in keys {
                meter.count(Counter::ValidateRejections);
                meter.note_absent(&|| scope.at(K::view(key), |key| key.describe()), &caller);
            }
            return batch;
        }
        // A generic batch cannot see into an `Option` that its single method takes apart.
        if unwraps && !L::UNWRAPS {
            return Self::bypassing(handle, keys);
        }
        batch.found.reserve(keys.len());
        let (mut unanswered, mut now) = (Vec::new(), 0);
        for (position, key) in keys.iter().enumerate() {
            if position % KEYS_PER_CLOCK_READ == 0 {
                now = meter.clock.now();
            }
            let mut keep = |item: Item<'_>| {
                if let Some(row) = row_in(item, wraps) {
                    batch.found.insert(key.clone(), row);
                }
            };
            if let Answered::No = scope.keys.lookup(K::view(key), now, &caller, &mut keep) {
                unanswered.push(position);
            }
        }
        if !unanswered.is_empty() {
            let options = scope.options.clone().loading_as(options);
            let request = Request::new(Box::new(Slice(scope, keys)), options, caller());
            let request = batch.ask_for(handle, unanswered, request);
            batch.miss = Some(Box::new(Miss::new(method, request, false)));
        }
        batch
    }

    /// A value that is due for a refresh is an answer, unless this batch's query brings a newer one.
    fn ask_for<V: Value>(
        &mut self,
        handle: &Handle<K, V>,
        positions: Vec<usize>,
        mut request: Request<'a>,
    ) -> Request<'a> {
        let (scope, keys, mut seen) = (&handle.0, self.keys, HashSet::new());
        let copy: fn(Option<Item<'_>>) -> _ = match self.wraps {
            true => |item| Some(item.and_then(|item| row_in(item, true))),
            false => |item| Some(item.and_then(|item| row_in(item, false))),
        };
        for position in positions.into_iter().filter(|&position| seen.insert(&keys[position])) {
            let (key, is_due) = (K::view(&keys[position]), |freshness| freshness == Freshness::Due);
            let due =
                scope.options.refreshes().then(|| handle.copy_if(key, is_due, copy)).flatten();
            let Some(value) = due else {
                request.add_missing(position);
                continue;
            };
            self.keep(position, value);
            scope.keys.method().core().meter.count(Counter::Hits);
            let caller = request.caller.as_deref();
            if let Some(reservation) =
                scope.at(key, |key| key.reserve_refresh(&request.options, caller))
            {
                request.add_reserved(position, reservation);
            }
        }
        request
    }

    /// The keys for the body to load next, or else the answer.
    pub async fn next<R>(
        &mut self,
        errors: ErrorSharing<R::Error>,
    ) -> ControlFlow<Loaded<R>, Vec<K::Stored>>
    where
        R: Answer<Value = HashMap<K::Stored, T, S>>,
    {
        if self.bypasses {
            return ControlFlow::Continue(self.keys.to_vec());
        }
        if let Some(miss) = &mut self.miss {
            match miss.next(errors.error_type).await {
                Step::Load => {
                    let keys = miss.positions().map(|position| self.keys[position].clone());
                    return ControlFlow::Continue(keys.collect());
                }
                Step::Failed(failure) => return ControlFlow::Break(errors.answer(failure)),
                Step::Done => {}
            }
            for (position, value) in mem::take(&mut miss.answers) {
                let row = if self.wraps { restore(value).flatten() } else { restore(value) };
                self.keep(position, row);
            }
        }
        ControlFlow::Break(Ok(R::from_result(Ok(mem::take(&mut self.found)))))
    }

    /// Runs the body on the keys from `next`. Returns the answer if that ends the batch.
    pub async fn load<R>(
        &mut self,
        errors: ErrorSharing<R::Error>,
        body: impl Future<Output = R>,
    ) -> Option<Loaded<R>>
    where
        R: Answer<Value = HashMap<K::Stored, T, S>>,
    {
        let Some(miss) = &mut self.miss else { return Some(Ok(body.await)) };
        let mut rows = match miss.query().drive(body).await.map(R::into_result) {
            Ok(Ok(rows)) => rows,
            Ok(Err(error)) if miss.fail(errors.share(&error)) => return None,
            Err(why) if miss.fail(Some(Failure::Refused(why))) => return None,
            failed => return Some(failed.map(R::from_result)),
        };
        let positions: Vec<_> = miss.positions().collect();
        // The database may take a key for another that is spelled differently, and return its row
        // under that one alone.
        let mut spellings = HashSet::new();
        if rows.len() < positions.len() {
            spellings.extend(rows.keys().map(|key| loose_hash(0, key)));
        }
        let may_have_row = |key| !spellings.is_empty() && spellings.contains(&loose_hash(0, key));
        let is_doubtful = |&position: &usize| {
            !rows.contains_key(&self.keys[position]) && may_have_row(&self.keys[position])
        };
        let doubtful: Vec<_> = positions.iter().map(is_doubtful).collect();
        let row_at = |&position: &usize| {
            rows.remove(&self.keys[position]).filter(|row| self.wraps || !(self.is_null)(row))
        };
        let values: Vec<Option<T>> = positions.iter().map(row_at).collect();
        // A row that nobody asked for may be a key's row under another spelling, so in that case
        // a key without a row is not known to be absent.
        let nulls_are_true = self.omitted_is_null && rows.is_empty();
        miss.succeed(&|nth| match &values[nth] {
            wrapped @ Some(_) if self.wraps => Some(Some(wrapped)),
            Some(row) => Some(Some(row)),
            None => (nulls_are_true && !doubtful[nth]).then_some(None),
        });
        positions.into_iter().zip(values).for_each(|(position, value)| self.keep(position, value));
        self.found.extend(rows);
        None
    }

    fn keep(&mut self, position: usize, row: Option<T>) {
        let key = &self.keys[position];
        match row {
            Some(item) => self.found.insert(key.clone(), item),
            None => self.found.remove(key),
        };
    }
}

#[inline]
fn row_in<T: Value>(item: Item<'_>, is_wrapped: bool) -> Option<T> {
    if is_wrapped { item.get::<Option<T>>().clone() } else { Some(item.get::<T>().clone()) }
}
