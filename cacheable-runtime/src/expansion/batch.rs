//! The two ends of a batch that know its types: looking its keys up, and building its answer.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, Hash};
use std::mem;
use std::ops::ControlFlow;

use crate::engine::miss::{ErrorSharing, Keys, Loaded, Miss, Request, Step};
use crate::engine::{Answered, AnyKey, BoundKeys, Options, Scope};
use crate::handle::Handle;
use crate::shard::{Failure, Freshness};
use crate::stats::Counter;
use crate::table::Item;
use crate::types::{Answer, Key, Value, erase_ref, restore};

const KEYS_PER_CLOCK_READ: usize = 16;

/// One call of a batch method.
pub struct Batch<'a, K: Key, V: Value, S> {
    keys: &'a [K::Stored],
    found: HashMap<K::Stored, V::Item, S>,
    bypasses: bool,
    /// `None` if the store had every key.
    miss: Option<Box<Miss<'a>>>,
}

struct Slice<'a, K: Key>(&'a Scope<dyn BoundKeys<K>>, &'a [K::Stored]);

impl<K: Key> Keys for Slice<'_, K> {
    fn with_key(&self, position: usize, act: &mut dyn FnMut(&dyn AnyKey)) {
        self.0.keys.with_key(K::view(&self.1[position]), act);
    }
}

impl<'a, K, V, S> Batch<'a, K, V, S>
where
    K: Key<Stored: Hash + Eq + Clone>,
    V: Value,
    S: BuildHasher + Default,
{
    /// A batch that hands all its keys to the body, and the body's answer to the caller.
    pub fn bypassing(handle: &'a Handle<K, V>, keys: &'a [K::Stored]) -> Self {
        handle.0.keys.method().core().meter.add(Counter::Bypassed, keys.len() as u64);
        Self { keys, found: HashMap::default(), bypasses: true, miss: None }
    }

    /// Answers what it can from the store. Of the batch's own `options`, only those for loads count.
    pub fn look_up(
        handle: &'a Handle<K, V>,
        keys: &'a [K::Stored],
        is_valid: bool,
        options: Options,
        caller: impl Fn() -> Option<String>,
    ) -> Self {
        let (scope, method) = (&*handle.0, handle.0.keys.method());
        let (meter, bypasses) = (&method.core().meter, method.core().context.disabled);
        let mut batch = Self { keys, found: HashMap::default(), bypasses, miss: None };
        if bypasses {
            return batch;
        }
        if !is_valid {
            for key in keys {
                meter.count(Counter::ValidateRejections);
                meter.note_absent(&|| scope.at(K::view(key), |key| key.describe()), &caller);
            }
            return batch;
        }
        batch.found.reserve(keys.len());
        let (mut unanswered, mut now) = (Vec::new(), 0);
        for (position, key) in keys.iter().enumerate() {
            if position % KEYS_PER_CLOCK_READ == 0 {
                now = meter.clock.now();
            }
            let mut keep = |item: Item<'_>| {
                batch.found.insert(key.clone(), item.get::<V::Item>().clone());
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
    fn ask_for(
        &mut self,
        handle: &Handle<K, V>,
        positions: Vec<usize>,
        mut request: Request<'a>,
    ) -> Request<'a> {
        let (scope, keys, mut seen) = (&handle.0, self.keys, HashSet::new());
        for position in positions.into_iter().filter(|&position| seen.insert(&keys[position])) {
            let (key, is_due) = (K::view(&keys[position]), |freshness| freshness == Freshness::Due);
            let due = scope.options.refreshes().then(|| handle.copy_if(key, is_due)).flatten();
            let Some(value) = due else {
                request.add_missing(position);
                continue;
            };
            self.keep(position, value);
            scope.keys.method().core().meter.count(Counter::Hits);
            if let Some(reservation) = scope.at(key, |key| key.reserve_refresh(&scope.options)) {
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
        R: Answer<Value = HashMap<K::Stored, V::Item, S>>,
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
                self.keep(position, restore(value));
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
        R: Answer<Value = HashMap<K::Stored, V::Item, S>>,
    {
        let Some(miss) = &mut self.miss else { return Some(Ok(body.await)) };
        let mut rows = match miss.query().drive(body).await.map(R::into_result) {
            Ok(Ok(rows)) => rows,
            Ok(Err(error)) if miss.fail(errors.share(&error)) => return None,
            Err(why) if miss.fail(Some(Failure::Refused(why))) => return None,
            failed => return Some(failed.map(R::from_result)),
        };
        let positions: Vec<_> = miss.positions().collect();
        let row_at = |&position: &usize| {
            rows.remove(&self.keys[position]).map_or_else(V::null, V::from_item)
        };
        let values: Vec<V> = positions.iter().map(row_at).collect();
        // A row that nobody asked for may be a key's row under another spelling, so in that case
        // a key without a row is not known to be absent.
        let nulls_are_true = rows.is_empty();
        miss.succeed(&|nth| {
            Some(erase_ref(&values[nth])).filter(|it| nulls_are_true || it.is_some())
        });
        positions.into_iter().zip(values).for_each(|(position, value)| self.keep(position, value));
        self.found.extend(rows);
        None
    }

    fn keep(&mut self, position: usize, value: V) {
        let key = &self.keys[position];
        match value.into_item() {
            Some(item) => self.found.insert(key.clone(), item),
            None => self.found.remove(key),
        };
    }
}
