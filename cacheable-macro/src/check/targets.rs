//! The checks of patterns and targets.

use quote::ToTokens;
use syn::spanned::Spanned;
use syn::{Expr, Ident, Result};

use super::refuse;
use crate::method::Method;
use crate::parse::{Target, Targets};
use crate::sources::{Source, is_late};
use crate::tokens;

/// The first error that `check` finds in a target, given the variables that are bound around it.
fn each(targets: &[Target], check: impl Fn(&Target, &[Ident]) -> Result<()>) -> Result<()> {
    let mut outcome = Ok(());
    Target::walk(targets, &[], &mut |target, bound| {
        outcome = outcome.clone().and_then(|()| check(target, bound))
    });
    outcome
}

pub fn reads(method: &Method) -> Result<()> {
    let tenant = method.options.tenant();
    refuse(
        tenant.filter(|it| it.to_token_stream().to_string() == "true").map(Spanned::span),
        "say which tenant, like `tenant = self.tenant`",
    )?;
    each(method.options.reads().unwrap_or_default(), |target, _| match target {
        Target::Call { handle, .. } => refuse(
            Some(handle.span()),
            "`reads` takes patterns, like `Post { id }`; the cached calls that the body makes are followed without it",
        ),
        Target::OfResult { bar, .. } => refuse(
            Some(*bar),
            "in `reads`, the closure goes on the column, like `Post { slug, id: |post| post.id }`",
        ),
        Target::Rows(_) | Target::Each { .. } => Ok(()),
    })?;
    for (value, is_late) in method.values_in_reads() {
        if let Expr::Closure(closure) = value {
            refuse(
                (closure.inputs.len() != 1).then(|| closure.span()),
                "this closure is given the value, so it takes one argument, like `|post| post.id`",
            )?;
        }
        let is_in_key = match method.arguments_in(value).next() {
            _ if !is_late && method.source_of(value) != Source::Computed => true,
            Some(_) => method.is_computable(value),
            None => !tokens::uses_self(value),
        };
        refuse(
            (!is_in_key).then(|| value.span()),
            "this needs more than the key holds, so one entry could stand for different rows; add it to the key, like `key(author: i64 = user.id)`, and use that name here",
        )?;
    }
    Ok(())
}

pub fn evictions(targets: &Targets) -> Result<()> {
    targets.require_some()?;
    refuse(
        targets
            .cache
            .as_ref()
            .filter(|_| Target::patterns(&targets.targets).is_empty())
            .map(Spanned::span),
        "`cache` is for patterns, and a call finds its method's own; remove it",
    )?;
    targets.targets.iter().try_for_each(|target| {
        let inside = match target {
            Target::OfResult { targets, .. } => targets,
            other => std::slice::from_ref(other),
        };
        each(inside, |target, _| match target {
            Target::OfResult { bar, .. } => {
                refuse(Some(*bar), "the closure goes outside, like `|ids| for id in ids { .. }`")
            }
            _ => no_closures(target),
        })
    })?;
    let late = targets.targets.iter().filter(|it| matches!(it, Target::OfResult { .. }));
    each(&Vec::from_iter(late.cloned()), |target, bound| match target {
        Target::Call { handle, .. } => refuse(
            is_late(handle, bound).then(|| handle.span()),
            "without a result this could not tell which entries to drop; use the result only in the key, or name rows instead",
        ),
        _ => Ok(()),
    })
}

/// For `rows!`.
pub fn only_patterns(targets: &[Target]) -> Result<()> {
    const FIX: &str =
        "`rows!` takes patterns, like `Post { id }`; a call is invalidated through its handle";
    each(targets, |target, _| match target {
        Target::Call { handle, .. } => refuse(Some(handle.span()), FIX),
        Target::OfResult { bar, .. } => refuse(Some(*bar), FIX),
        _ => no_closures(target),
    })
}

fn no_closures(target: &Target) -> Result<()> {
    let Target::Rows(pattern) = target else { return Ok(()) };
    refuse(
        pattern
            .columns
            .iter()
            .find(|(_, value)| matches!(value, Expr::Closure(_)))
            .map(|(_, value)| value.span()),
        "only `reads` has closures on columns; in `#[cache_evict]`, write `|post| Post { id: post.id }`",
    )
}
