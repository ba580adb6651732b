//! Takes a method's `bypass` to its batches, which cannot see its attribute.
//!
//! The expression is split at each `||`. The handle's function evaluates the terms that need no
//! argument, and makes a function of each that needs one, for a batch that has it to call.

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::{
    BinOp, Expr, FnArg, GenericArgument, Pat, PathArguments, Type, TypeArray, TypeReference,
    TypeSlice,
};

use super::Emitter;
use crate::parse::{Argument, Borrow, parameter_name, ungroup};
use crate::tokens::{self, private};

impl Emitter<'_> {
    /// A statement for the handle's function.
    pub fn offer_bypass(&self) -> Option<TokenStream> {
        let (rt, bypass) = (&self.rt, private("bypass"));
        let terms = terms(self.method.options.expr("bypass")?).into_iter().map(|it| self.offer(it));
        Some(quote!(#rt::Bypass::offer(|#bypass| { #(#bypass.#terms;)* });))
    }

    fn offer(&self, term: &Expr) -> TokenStream {
        let (method, rt, slot, holds) = (self.method, &self.rt, private("slot"), private("holds"));
        let arguments: Vec<_> = method.arguments_in(term).map(|(argument, _)| argument).collect();
        let names = arguments.iter().map(|argument| label(argument));
        let (names, text) = (quote!(&[#(#names),*]), text(term));
        match arguments[..] {
            [] if self.can_move(term) => quote!(when(|| #term)),
            [argument]
                if self.can_move(term) && !tokens::uses_self(term) && self.can_lend(argument) =>
            {
                let (name, (probe, test)) = (&argument.name, self.test_of(argument));
                quote!(depends_on(#text, #names, #probe.erase::<#test>(|#slot| {
                    #[allow(unused_mut)]
                    let mut #name = #rt::take(#slot);
                    let #holds: bool = #term;
                    *#slot = #rt::Some(#name);
                    #holds
                })))
            }
            _ => quote!(depends_on(#text, #names, #rt::None)),
        }
    }

    /// Whether the term means the same in the handle's function, which is sync and has `&self`.
    fn can_move(&self, term: &Expr) -> bool {
        let function = &self.method.function;
        let leaves = |_: &[_], rest: &[_]| {
            tokens::is_punct(rest.first(), '?')
                || ["await", "return"].iter().any(|word| tokens::is_word(rest.first(), word))
        };
        let is_call = |tree: &TokenTree| matches!(tree, TokenTree::Group(group) if group.delimiter() != Delimiter::Bracket);
        let mut parameters = function.sig.generics.params.iter();
        tokens::find(term, &leaves).is_none()
            && !parameters.any(|it| tokens::find_word(term, parameter_name(it)).is_some())
            && (matches!(function.borrows_receiver(), Some(Borrow::Shared))
                || !tokens::uses_self(term)
                || !tokens::trees(term).iter().any(is_call))
    }

    /// Whether a function of this argument has a type that `Any` can hold.
    fn can_lend(&self, argument: &Argument) -> bool {
        argument.pattern.is_none()
            && self.method.is_skipped(argument)
            && !self.method.names_parameter(&argument.ty)
            && !["impl", "for"].iter().any(|word| tokens::has_word(&argument.ty, word))
    }

    /// The type of a term's function, and a probe that leaves out the generic parameters which
    /// `can_lend` has missed.
    fn test_of(&self, Argument { ty, .. }: &Argument) -> (TokenStream, TokenStream) {
        let rt = &self.rt;
        let leaves = leaves(ty).into_iter().map(tokens::elide_lifetimes);
        let ty = tokens::elide_lifetimes(ty);
        let probe = quote!(#rt::Probe::<#rt::Leaves<(#(#rt::Leaf<#leaves>,)*)>>::NEW);
        (probe, quote!(fn(&mut #rt::Slot<#ty>) -> bool))
    }

    /// Statements for a batch, which turn `__bypass` from the single method's terms into a `bool`.
    pub fn ask_bypass(&self) -> TokenStream {
        let (method, rt) = (self.method, &self.rt);
        let [bypass, slot, test] = ["bypass", "slot", "test"].map(private);
        let skipped = || method.arguments.iter().filter(|argument| method.is_skipped(argument));
        let lend = skipped().filter(|argument| self.can_lend(argument)).map(|argument| {
            let (name, label, (probe, ty)) = (&argument.name, label(argument), self.test_of(argument));
            let take_back = match self.is_mutable(argument) {
                true => quote!({ #name = #rt::unwrap(#slot); }),
                false => quote!(let #name = #rt::unwrap(#slot);),
            };
            quote! {
                #[allow(clippy::used_underscore_binding)]
                let mut #slot = #rt::Some(#name);
                #bypass.evaluate(#label, |#test| #probe.restore::<#ty>(#test).map(|#test| #test(&mut #slot)));
                #[allow(unused_variables, unused_assignments)]
                #take_back
            }
        });
        let names = skipped().map(label);
        let own = method.options.expr("bypass").into_iter().flat_map(terms).map(text);
        quote! {
            #[allow(unused_mut)]
            let mut #bypass = #bypass;
            #(#lend)*
            let #bypass = #bypass.holds(&[#(#names),*], &[#(#own),*]);
        }
    }

    fn is_mutable(&self, argument: &Argument) -> bool {
        self.method.function.sig.inputs.iter().any(|input| {
            matches!(input, FnArg::Typed(typed) if matches!(&*typed.pat,
                Pat::Ident(it) if it.ident == argument.name && it.mutability.is_some()))
        })
    }
}

/// The name by which two methods' arguments are the same one.
fn label(argument: &Argument) -> TokenStream {
    let variables = argument.variables();
    let name = variables.first().unwrap_or(&argument.name).unraw().to_string();
    name.trim_start_matches('_').to_token_stream()
}

fn text(term: &Expr) -> String {
    term.to_token_stream().to_string().split_whitespace().collect()
}

/// The parts of a type that could be generic parameters.
fn leaves(ty: &Type) -> Vec<&Type> {
    match ungroup(ty) {
        Type::Reference(TypeReference { elem, .. })
        | Type::Slice(TypeSlice { elem, .. })
        | Type::Array(TypeArray { elem, .. }) => leaves(elem),
        Type::Tuple(tuple) => tuple.elems.iter().flat_map(leaves).collect(),
        Type::Path(path) => match path.path.segments.last().map(|last| &last.arguments) {
            Some(PathArguments::AngleBracketed(list)) => {
                let types = list.args.iter().filter_map(|argument| match argument {
                    GenericArgument::Type(argument) => Some(argument),
                    _ => None,
                });
                types.flat_map(leaves).collect()
            }
            _ => vec![ty],
        },
        _ => Vec::new(),
    }
}

fn terms(expr: &Expr) -> Vec<&Expr> {
    match expr {
        Expr::Paren(inner) => terms(&inner.expr),
        Expr::Group(inner) => terms(&inner.expr),
        Expr::Binary(either) if matches!(either.op, BinOp::Or(_)) => {
            [terms(&either.left), terms(&either.right)].concat()
        }
        term => vec![term],
    }
}
