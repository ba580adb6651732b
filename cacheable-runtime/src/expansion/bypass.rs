//! A method's `bypass`, as its batches learn of it.
//!
//! All that a batch can name of its single method is the handle's function, whose signature is
//! fixed. So the batch asks through a thread-local, and other callers evaluate nothing.

use std::any::Any;
use std::cell::Cell;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;

use super::probe::{Otherwise, Probe};

/// The terms of the expression, any of which bypasses the cache.
#[derive(Default)]
pub struct Bypass {
    holds: bool,
    /// A term uses `self` and the key, so the batch has to say for itself when to bypass.
    needs_own_term: bool,
    open: Vec<Open>,
    /// The names of the batch's skipped arguments.
    arguments: &'static [&'static str],
}

/// A term as it is written.
pub struct Term {
    pub text: &'static str,
    pub arguments: &'static [&'static str],
}

/// A term that the handle's function has left to the batch.
struct Open {
    term: Term,
    test: Option<Test>,
    is_evaluated: bool,
}

/// A term as a `fn(Argument) -> bool`.
type Test = Box<dyn Any + Send>;

thread_local! {
    /// Without a destructor, so that it works while a thread exits too.
    static ASKED: Cell<Option<ManuallyDrop<Bypass>>> = const { Cell::new(None) };
}

fn exchange(asked: Option<Bypass>) -> Option<Bypass> {
    ASKED.replace(asked.map(ManuallyDrop::new)).map(ManuallyDrop::into_inner)
}

impl Bypass {
    pub fn ask<Handle>(get_handle: impl FnOnce() -> Handle) -> (Handle, Self) {
        struct Outer(Option<Bypass>);

        impl Drop for Outer {
            fn drop(&mut self) {
                exchange(self.0.take());
            }
        }

        let _outer = Outer(exchange(Some(Self::default())));
        (get_handle(), exchange(None).unwrap_or_default())
    }

    #[inline]
    pub fn offer(add_terms: impl FnOnce(&mut Self)) {
        if let Some(mut bypass) = exchange(None) {
            add_terms(&mut bypass);
            exchange(Some(bypass));
        }
    }

    pub fn when(&mut self, holds: impl FnOnce() -> bool) {
        self.holds = self.holds || holds();
    }

    pub fn depends_on(&mut self, term: Term, test: Option<Test>) {
        self.open.push(Open { term, test, is_evaluated: false });
    }

    pub fn depends_on_each_key(&mut self) {
        self.needs_own_term = true;
    }

    pub fn for_batch(self, arguments: &'static [&'static str]) -> Self {
        Self { arguments, ..self }
    }

    /// Evaluates the terms that use this argument and, if `by_type`, those that use a name which the
    /// batch lacks. `run` gives `None` if the types differ.
    pub fn evaluate(
        &mut self,
        argument: &str,
        by_type: bool,
        mut run: impl FnMut(&dyn Any) -> Option<bool>,
    ) {
        for Open { term, test, is_evaluated } in &mut self.open {
            if !self.holds
                && (term.arguments == [argument] || by_type && term.uses_none_of(self.arguments))
                && let Some(holds) = test.as_deref().and_then(|test| run(test))
            {
                (self.holds, *is_evaluated) = (holds, true);
            }
        }
    }

    /// A term that was not evaluated may hold, so it counts. It does not if the batch repeats it,
    /// or if it is about skipped arguments and the batch has none.
    pub fn holds(self, own_terms: &[Term]) -> bool {
        let may_hold = |Open { term, is_evaluated, .. }: &Open| {
            let repeats = |own: &Term| {
                own.text == term.text
                    && (own.arguments == term.arguments || term.uses_none_of(self.arguments))
            };
            let applies = term.arguments.is_empty() || !self.arguments.is_empty();
            applies && !is_evaluated && !own_terms.iter().any(repeats)
        };
        self.holds || self.needs_own_term && own_terms.is_empty() || self.open.iter().any(may_hold)
    }
}

impl Term {
    fn uses_none_of(&self, names: &[&str]) -> bool {
        !self.arguments.iter().any(|name| names.contains(name))
    }
}

/// A name that the macro cannot tell from a parameter of the impl.
pub struct Named<T: ?Sized>(PhantomData<T>);

/// `Any` needs `'static`, which a probe cannot ask about. Nearly every concrete type is `Unpin`, and
/// a parameter is so only if its bounds say it.
impl<T: ?Sized + Unpin> Probe<Named<T>> {
    pub fn erase<F: Any + Send>(&self, test: F) -> Option<Test> {
        Some(Box::new(test))
    }

    pub fn restore<F: Any + Copy>(&self, test: &dyn Any) -> Option<F> {
        test.downcast_ref().copied()
    }
}

impl<T: Clone> Probe<T> {
    pub fn copy(&self, argument: &T) -> Option<T> {
        Some(argument.clone())
    }
}

impl<T> Otherwise<T> {
    pub fn erase<F>(&self, _: F) -> Option<Test> {
        None
    }

    pub fn restore<F>(&self, _: &dyn Any) -> Option<F> {
        None
    }

    pub fn copy(&self, _: &T) -> Option<T> {
        None
    }
}
