//! The answer to a call whose load was refused.

use crate::engine::miss::Loaded;
use crate::limits::Unavailable;

/// For a method with no option that could refuse a load.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn never_refused<R>(loaded: Loaded<R>) -> R {
    loaded.unwrap_or_else(|why| unreachable!("refused without limits, a timeout or defer: {why}"))
}

#[cfg_attr(not(debug_assertions), inline(always))]
pub fn or_fallback<R>(loaded: Loaded<R>, fallback: impl FnOnce(Unavailable) -> R) -> R {
    loaded.unwrap_or_else(fallback)
}

/// A return type that can carry a refusal.
#[diagnostic::on_unimplemented(
    message = "this method can be refused a load, and `{Self}` has no way to say so",
    label = "needs an answer for `Unavailable`",
    note = "add `fallback = |why| ..` to the attribute, or return a `Result` whose error implements `From<Unavailable>`"
)]
pub trait Refusable {
    fn refused(why: Unavailable) -> Self;
}

#[diagnostic::do_not_recommend]
impl<T, E: From<Unavailable>> Refusable for Result<T, E> {
    fn refused(why: Unavailable) -> Self {
        Err(why.into())
    }
}
