//! Where the tenant and the values in `reads` come from.
//!
//! The runtime works them out from the key alone. So one that cannot be computed from the arguments in
//! the key becomes a part of it, whose type is inferred.

use proc_macro2::{Delimiter, Span, TokenTree};
use quote::ToTokens;
use syn::{Expr, Ident};

use crate::method::Method;
use crate::parse::{Argument, KeyPart, Target, is_float};
use crate::{scope, tokens};

#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    /// By its position among the parts that are bound when a handle is made.
    Bound(usize),
    /// By its position among the parts that callers pass.
    Passed(usize),
    /// The expression itself, on copies of the arguments.
    Computed,
}

fn text(expr: &Expr) -> String {
    match expr {
        Expr::Reference(reference) => text(&reference.expr),
        Expr::Group(group) => text(&group.expr),
        other => other.to_token_stream().to_string(),
    }
}

/// A call may read a task-local or a static, which `Some(..)` and `Id(..)` do not. Neither does a
/// getter of an argument, which only counts `with_getters`.
fn find_call(expr: &Expr, with_getters: bool) -> Option<Span> {
    tokens::find(expr, &|before, rest| match rest {
        [name @ TokenTree::Ident(_), TokenTree::Group(list), ..]
            if list.delimiter() == Delimiter::Parenthesis =>
        {
            let is_getter = tokens::is_punct(before.last(), '.') && list.stream().is_empty();
            !name.to_string().starts_with(char::is_uppercase) && (with_getters || !is_getter)
        }
        [TokenTree::Ident(_), bang, TokenTree::Group(_), ..] => tokens::is_punct(Some(bang), '!'),
        // The arguments of a turbofish.
        [close, TokenTree::Group(_), ..] => tokens::is_punct(Some(close), '>'),
        _ => false,
    })
}

impl Method {
    /// The values of the bound parts: those in `key(..)`, and then the inferred ones.
    pub fn bound_values(&self) -> Vec<&Expr> {
        self.key_parts()
            .0
            .into_iter()
            .map(|part| &part.value)
            .chain(self.inferred_parts())
            .collect()
    }

    pub fn inferred_parts(&self) -> Vec<&Expr> {
        let tenant = self
            .options
            .tenant()
            .filter(|it| !self.is_computable(it) || find_call(it, false).is_some());
        let is_ambient =
            |expr: &&Expr| self.arguments_in(expr).next().is_none() && !self.is_computable(expr);
        let values = self.values_in_reads().into_iter().filter(|(_, is_late)| !is_late);
        let mut parts: Vec<&Expr> = Vec::new();
        for expr in tenant.into_iter().chain(values.map(|(expr, _)| expr).filter(is_ambient)) {
            if self.written_part(expr).is_none()
                && parts.iter().all(|part| text(part) != text(expr))
            {
                parts.push(expr);
            }
        }
        parts
    }

    /// Each expression in `reads`, and whether it needs the value or the variable of a loop.
    pub fn values_in_reads(&self) -> Vec<(&Expr, bool)> {
        let mut values = Vec::new();
        Target::walk(self.options.reads().unwrap_or_default(), &[], &mut |target, bound| {
            let exprs = match target {
                Target::Rows(pattern) => pattern.columns.iter().map(|(_, value)| value).collect(),
                Target::Each { items, .. } => vec![&**items],
                Target::Call { .. } | Target::OfResult { .. } => Vec::new(),
            };
            values.extend(exprs.into_iter().map(|expr| (expr, is_late(expr, bound))));
        });
        values
    }

    /// Whether it gives the same for one key whenever and wherever it runs.
    pub fn is_computable(&self, expr: &Expr) -> bool {
        let is_outside_key =
            |argument: &Argument| self.is_skipped(argument) || is_float(&argument.ty);
        !tokens::uses_self(expr)
            && match self.arguments_in(expr).next() {
                Some(_) => !self.arguments_in(expr).any(|(argument, _)| is_outside_key(argument)),
                None => find_call(expr, true).is_none(),
            }
    }

    pub fn source_of(&self, expr: &Expr) -> Source {
        let inferred = || {
            let position =
                self.inferred_parts().iter().position(|part| text(part) == text(expr))?;
            Some(Source::Bound(self.key_parts().0.len() + position))
        };
        self.written_part(expr).or_else(inferred).unwrap_or(Source::Computed)
    }

    /// The argument or `key(..)` part that an expression names or repeats.
    fn written_part(&self, expr: &Expr) -> Option<Source> {
        let (wanted, (bound, passed)) = (text(expr), self.key_parts());
        let is_argument = self.arguments_in(expr).next().is_some();
        let is_it =
            |part: &&KeyPart| text(&part.value) == wanted || part.name == wanted && !is_argument;
        let argument = self.key_arguments().position(|it| it.name == wanted && !is_float(&it.ty));
        let passed = || Some(self.key_arguments().count() + passed.iter().position(is_it)?);
        argument
            .or_else(passed)
            .map(Source::Passed)
            .or_else(|| bound.iter().position(is_it).map(Source::Bound))
    }

    /// Whether a bound part says which row is meant, and not which view of it.
    pub fn names_row(&self, part: &Expr) -> bool {
        self.has_foreign_cache() && tokens::uses_self(part)
    }

    /// Whether the cache is one that does not come from `self`.
    pub fn has_foreign_cache(&self) -> bool {
        self.options.expr("cache").is_some_and(|cache| !tokens::uses_self(cache))
    }
}

/// Whether a column's value is a closure, or uses one of these variables.
pub fn is_late(expr: &Expr, variables: &[Ident]) -> bool {
    matches!(expr, Expr::Closure(_))
        || variables.iter().any(|it| scope::find_free(expr, it).is_some())
}
