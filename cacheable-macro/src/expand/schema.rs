//! The closures through which the runtime gets a key's tenant, its row, and what it reads.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{Expr, Ident};

use super::patterns::{Patterns, in_loops};
use super::{Emitter, tuple};
use crate::method::Method;
use crate::parse::{Argument, Passing, Target};
use crate::sources::Source;
use crate::tokens::private;

fn bound(position: usize) -> Ident {
    private(&format!("bound{position}"))
}

fn passed(position: usize) -> Ident {
    private(&format!("passed{position}"))
}

impl Emitter<'_> {
    /// Calls on the method's `Setup`.
    pub fn schema(&self) -> TokenStream {
        let (method, rt, hasher) = (self.method, &self.rt, private("hasher"));
        let tenant = method.options.tenant().map(|tenant| method.source_of(tenant));
        let parts = method.bound_values().into_iter().enumerate();
        let (row, views): (Vec<_>, Vec<_>) = parts
            .filter(|&(position, _)| tenant != Some(Source::Bound(position)))
            .partition(|(_, part)| method.names_row(part));
        let row = (!row.is_empty()).then(|| {
            let (parts, row) =
                (self.bound_pattern(), row.iter().map(|&(position, _)| bound(position)));
            quote!(.row(|#parts, #hasher| #rt::Hash::hash(&(#(#row,)*), #hasher)))
        });
        let (views, tenant, reads) =
            ((!views.is_empty()).then(|| quote!(.views())), self.tenant(), self.reads());
        quote!(#tenant #row #views #reads)
    }

    /// A word for each part that says which row is meant, in the order in which they are hashed.
    pub fn key_names(&self) -> String {
        let method = self.method;
        let is_tenant = |position| {
            method
                .options
                .tenant()
                .is_some_and(|it| method.source_of(it) == Source::Bound(position))
        };
        let bound = method.bound_values().into_iter().enumerate();
        let row = bound.filter(|&(position, part)| method.names_row(part) && !is_tenant(position));
        let row = row
            .map(|(_, part)| part.to_token_stream().to_string().replace(char::is_whitespace, ""));
        let arguments = method.key_arguments().map(|it| &it.name);
        let passed = arguments.chain(method.key_parts().1.into_iter().map(|it| &it.name));
        let passed = passed.map(|name| format!("_{}", name.to_string().trim_start_matches('_')));
        row.chain(passed).collect::<Vec<_>>().join(" ")
    }

    pub fn scoping(&self) -> Option<TokenStream> {
        let (Method { function, options, .. }, rt) = (self.method, &self.rt);
        let is_stated = ["key", "tenant"].iter().any(|option| options.name(option).is_some())
            || options.skip.iter().any(|name| name == "self")
            || function.receiver().is_none();
        match self.method.inferred_parts().is_empty() {
            false => Some(quote!(.scoping(#rt::Scoping::Inferred))),
            true => (!is_stated).then(|| quote!(.scoping(#rt::Scoping::Unstated))),
        }
    }

    fn bound_pattern(&self) -> TokenStream {
        tuple((0..self.method.bound_values().len()).map(bound))
    }

    fn passed_pattern(&self) -> TokenStream {
        tuple(
            (0..self.method.key_arguments().count() + self.method.key_parts().1.len()).map(passed),
        )
    }

    fn tenant(&self) -> Option<TokenStream> {
        let (method, rt, key) = (self.method, &self.rt, private("key"));
        let (tenant, bound, passed) =
            (method.options.tenant()?, self.bound_pattern(), self.passed_pattern());
        let needs_key = match method.source_of(tenant) {
            Source::Bound(_) => false,
            Source::Passed(_) => true,
            Source::Computed => method.arguments_in(tenant).next().is_some(),
        };
        let unpack = needs_key.then(|| quote!(let #passed = #key?;));
        let (copies, value) = (self.copies_for(&[tenant]), self.value_from_key(tenant));
        Some(
            quote!(.tenant(|#bound, #key| { #unpack #copies #rt::Some(#rt::tenant_digest(&(#value))) })),
        )
    }

    fn reads(&self) -> Option<TokenStream> {
        let (method, rt, emitter) = (self.method, &self.rt, Patterns { krate: &self.krate });
        let (reads, [value, patterns]) =
            (method.options.reads()?, ["value", "patterns"].map(private));
        let values = method.values_in_reads();
        let is_late =
            |expr: &Expr| values.iter().any(|&(it, is_late)| is_late && std::ptr::eq(it, expr));
        let from_key =
            |expr: &Expr| if is_late(expr) { quote!(#expr) } else { self.value_from_key(expr) };
        let add = in_loops(reads, &from_key, &mut |target| {
            let Target::Rows(pattern) = target else { unreachable!("checked") };
            let pattern = emitter.pattern(pattern, |column, expr| {
                let Expr::Closure(closure) = expr else {
                    return Some(emitter.term(&pattern.table, column, expr, from_key(expr)));
                };
                let (row, layout) = (&closure.inputs[0], self.layout());
                let term = emitter.term(&pattern.table, column, &closure.body, &closure.body);
                Some(quote!(#value.and_then(|#value| { let #row = #rt::item_of(#layout, #value); #term })))
            });
            quote!(#patterns.push(#pattern);)
        });
        let (krate, tables) =
            (&self.krate, Target::patterns(reads).into_iter().map(|it| &it.table));
        let copies = self.copies_for(&Vec::from_iter(values.iter().map(|&(expr, _)| expr)));
        let (bound, passed) = (self.bound_pattern(), self.passed_pattern());
        Some(
            quote!(.reads(&[#(#krate::__expansion::name_of::<#tables>()),*], |#bound, #passed, #value, #patterns| { #copies #add })),
        )
    }

    fn value_from_key(&self, expr: &Expr) -> TokenStream {
        match self.method.source_of(expr) {
            Source::Bound(position) => bound(position).into_token_stream(),
            Source::Passed(position) => passed(position).into_token_stream(),
            Source::Computed => expr.into_token_stream(),
        }
    }

    /// Statements that give the arguments which the expressions compute with their own names and types.
    fn copies_for(&self, exprs: &[&Expr]) -> TokenStream {
        let (method, rt) = (self.method, &self.rt);
        let is_used = |argument: &Argument| {
            let computed = exprs.iter().filter(|expr| method.source_of(expr) == Source::Computed);
            computed
                .flat_map(|expr| method.arguments_in(expr))
                .any(|(it, _)| it.name == argument.name)
        };
        let copy = |(position, Argument { name, pattern, ty }): (usize, &Argument)| {
            let (name, view) =
                (pattern.as_ref().map_or(name as &dyn ToTokens, |it| it), passed(position));
            match Passing::of(ty) {
                Passing::Owned(_) => quote!(#[allow(unused)] let #name = #rt::Clone::clone(#view);),
                _ => quote!(#[allow(unused)] let #name = #view;),
            }
        };
        method.key_arguments().enumerate().filter(|(_, it)| is_used(it)).map(copy).collect()
    }
}
