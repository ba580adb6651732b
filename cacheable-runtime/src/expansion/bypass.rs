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
    unevaluated: Vec<Term>,
}

struct Term {
    text: &'static str,
    arguments: &'static [&'static str],
    /// A `fn(&mut Slot<Argument>) -> bool`, if the term can be evaluated outside its method.
    test: Option<Box<dyn Any + Send>>,
}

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

    pub fn depends_on(
        &mut self,
        text: &'static str,
        arguments: &'static [&'static str],
        test: Option<Box<dyn Any + Send>>,
    ) {
        self.unevaluated.push(Term { text, arguments, test });
    }

    /// Evaluates the terms that use this argument. `run` gives `None` if its type is another.
    pub fn evaluate(&mut self, argument: &str, mut run: impl FnMut(&dyn Any) -> Option<bool>) {
        self.unevaluated.retain(|term| {
            let test = term.test.as_deref().filter(|_| !self.holds && term.arguments == [argument]);
            test.and_then(|test| run(test)).inspect(|holds| self.holds |= holds).is_none()
        });
    }

    /// A term that is about the batch's arguments but could not be evaluated may hold, so it counts,
    /// unless it is among the batch's own terms.
    pub fn holds(self, arguments: &[&str], own_terms: &[&str]) -> bool {
        let may_hold = |term: &Term| {
            term.arguments.iter().all(|name| arguments.contains(name))
                && !own_terms.contains(&term.text)
        };
        self.holds || self.unevaluated.iter().any(may_hold)
    }
}

/// Lends an argument to a term with the type that it has in the method.
pub type Slot<Argument> = Option<Argument>;

pub fn take<Argument>(slot: &mut Slot<Argument>) -> Argument {
    unwrap(slot.take())
}

pub fn unwrap<Argument>(slot: Slot<Argument>) -> Argument {
    slot.expect("a term puts its argument back")
}

/// The types that an argument's type is made of.
pub struct Leaves<Tuple>(Tuple);
pub type Leaf<T> = PhantomData<T>;

/// `Any` needs `'static`, which a probe cannot ask about. Nearly every concrete type is `Unpin`, and
/// a generic parameter seldom is.
impl<Tuple: Unpin> Probe<Leaves<Tuple>> {
    pub fn erase<Test: Any + Send>(&self, test: Test) -> Option<Box<dyn Any + Send>> {
        Some(Box::new(test))
    }

    pub fn restore<Test: Any + Copy>(&self, test: &dyn Any) -> Option<Test> {
        test.downcast_ref().copied()
    }
}

impl<T> Otherwise<T> {
    pub fn erase<Test>(&self, _: Test) -> Option<Box<dyn Any + Send>> {
        None
    }

    pub fn restore<Test>(&self, _: &dyn Any) -> Option<Test> {
        None
    }
}
