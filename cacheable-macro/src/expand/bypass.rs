//! Takes a method's `bypass` to its batches, which cannot see its attribute.
//!
//! The expression is split at each `||`. The handle's function evaluates the terms that need no
//! argument, and makes a function of each that needs one, for a batch that has it to call.

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::{
    BinOp, Expr, GenericArgument, Path, PathArguments, Type, TypeParamBound, TypeReference,
    TypeSlice, parse_quote,
};

use super::Emitter;
use crate::parse::{Argument, Borrow, last_argument_of, parameter_name, ungroup};
use crate::tokens::{self, private};

impl Emitter<'_> {
    /// A statement for the handle's function.
    pub fn offer_bypass(&self) -> Option<TokenStream> {
        let (rt, bypass) = (&self.rt, private("bypass"));
        let terms = terms(self.method.options.expr("bypass")?).into_iter();
        let offers = terms.filter_map(|term| match self.without_keys(term) {
            Some(term) => Some(self.offer(&term)),
            None => tokens::uses_self(term).then(|| quote!(depends_on_each_key())),
        });
        Some(quote!(#rt::Bypass::offer(|#bypass| { #(#bypass.#offers;)* });))
    }

    /// What a term says of a whole batch: `db.tx` for `db.tx && id != 0`, and nothing for `id == 0`.
    fn without_keys(&self, term: &Expr) -> Option<Expr> {
        let uses = |expr: &Expr, skipped| {
            self.method.arguments_in(expr).any(|(it, _)| self.method.is_skipped(it) == skipped)
        };
        let mut factors = operands(term, |op| matches!(op, BinOp::And(_)));
        factors.retain(|factor| uses(factor, true) || !uses(factor, false));
        Some(match factors[..] {
            _ if !uses(term, false) => term.clone(),
            [] => return None,
            [only] => only.clone(),
            _ => parse_quote!(#((#factors))&&*),
        })
    }

    fn offer(&self, term: &Expr) -> TokenStream {
        let (rt, described) = (&self.rt, self.describe(term));
        let test = match self.arguments_of(term)[..] {
            _ if !self.can_move(term) => None,
            [] => return quote!(when(|| #term)),
            [argument] if !tokens::uses_self(term) => {
                self.test_of(argument).map(|(probe, test)| {
                    let name = &argument.name;
                    quote!(#probe.erase::<#test>(|#[allow(unused_mut)] mut #name| #term))
                })
            }
            _ => None,
        };
        let test = test.unwrap_or_else(|| quote!(#rt::None));
        quote!(depends_on(#described, #test))
    }

    fn arguments_of<'a>(&'a self, term: &'a Expr) -> Vec<&'a Argument> {
        self.method.arguments_in(term).map(|(argument, _)| argument).collect()
    }

    /// A `Term`. Its text leaves out the name of a sole argument, which a batch may call otherwise.
    fn describe(&self, term: &Expr) -> TokenStream {
        let (rt, arguments) = (&self.rt, self.arguments_of(term));
        let text = tokens::rewrite(term, &|rest| match (rest, &arguments[..]) {
            ([dot, member @ TokenTree::Ident(_), ..], _) if tokens::is_punct(Some(dot), '.') => {
                Some((2, quote!(#dot #member)))
            }
            ([TokenTree::Ident(word), ..], [only]) if *word == only.name => Some((1, quote!(_))),
            _ => None,
        });
        let text: String = text.to_string().split_whitespace().collect();
        let names = arguments.into_iter().map(label);
        quote!(#rt::Term { text: #text, arguments: &[#(#names),*] })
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

    /// A probe that passes a function of this argument as `Any`, and that function's type. There
    /// is none if the type may depend on a generic parameter or a lifetime.
    fn test_of(&self, argument: &Argument) -> Option<(TokenStream, TokenStream)> {
        let (method, rt, ty) = (self.method, &self.rt, &argument.ty);
        // `#[async_trait]` calls the elided lifetimes `'life0` and so on.
        let is_open = |_: &[_], rest: &[TokenTree]| match rest {
            [tick, name, ..] if tokens::is_punct(Some(tick), '\'') => {
                let name = name.to_string();
                let is_elided = name.strip_prefix("life").is_some_and(|n| n.parse::<u8>().is_ok());
                !(is_elided || name == "_" || name == "static")
            }
            _ => tokens::is_word(rest.first(), "impl") || tokens::is_punct(rest.first(), '!'),
        };
        if argument.pattern.is_some()
            || !method.is_skipped(argument)
            || method.names_parameter(ty)
            || tokens::find(ty, &is_open).is_some()
        {
            return None;
        }
        let name = if method.knows_all_parameters() { quote!(()) } else { doubtful_name(ty)? };
        let ty = tokens::elide_lifetimes(ty);
        Some((quote!(#rt::Probe::<#rt::Named<#name>>::NEW), quote!(fn(#ty) -> bool)))
    }

    /// Statements for a batch, which turn `__bypass` from the single method's terms into a `bool`.
    pub fn ask_bypass(&self) -> TokenStream {
        let (method, rt) = (self.method, &self.rt);
        let [bypass, test] = ["bypass", "test"].map(private);
        let skipped = || method.arguments.iter().filter(|argument| method.is_skipped(argument));
        let names: Vec<_> = skipped().map(label).collect();
        let lend = skipped().filter_map(|argument| {
            let (name, label, (probe, ty)) = (&argument.name, label(argument), self.test_of(argument)?);
            let lent = match Borrow::of(&argument.ty) {
                Some(Borrow::Shared) => quote!(#name),
                Some(Borrow::Mutable(_)) => quote!(&mut *#name),
                None => {
                    let ty = tokens::elide_lifetimes(&argument.ty);
                    quote!(#rt::Probe::<#ty>::NEW.copy(&#name)?)
                }
            };
            // A flag of another name may mean the opposite.
            let by_type = Borrow::of(&argument.ty).is_some();
            Some(quote! {
                #[allow(clippy::used_underscore_binding)]
                #bypass.evaluate(#label, #by_type, |#test| #rt::Some(#probe.restore::<#ty>(#test)?(#lent)));
            })
        });
        let own = method.options.expr("bypass").into_iter().flat_map(terms);
        let own = own.map(|term| self.describe(term));
        quote! {
            #[allow(unused_mut)]
            let mut #bypass = #bypass.for_batch(&[#(#names),*]);
            #(#lend)*
            let #bypass = #bypass.holds(&[#(#own),*]);
        }
    }
}

/// The name by which two methods' arguments are the same one.
fn label(argument: &Argument) -> TokenStream {
    let variables = argument.variables();
    let name = variables.first().unwrap_or(&argument.name).unraw().to_string();
    name.trim_start_matches('_').to_token_stream()
}

/// The one name in a type that could be a parameter of an unseen impl, or `()` if no name could.
/// `None` for a type that is not so simple.
fn doubtful_name(ty: &Type) -> Option<TokenStream> {
    let is_plain = |path: &Path| {
        path.segments.iter().all(|segment| match &segment.arguments {
            PathArguments::AngleBracketed(list) => {
                list.args.iter().all(|it| matches!(it, GenericArgument::Lifetime(_)))
            }
            other => other.is_none(),
        })
    };
    if let Some(inner) = last_argument_of(ty, &["Option", "Arc", "Rc", "Box"]) {
        return doubtful_name(inner);
    }
    match ungroup(ty) {
        Type::Reference(TypeReference { elem, .. }) | Type::Slice(TypeSlice { elem, .. }) => {
            doubtful_name(elem)
        }
        Type::Path(ty) if ty.qself.is_none() && is_plain(&ty.path) => {
            let first = ty.path.segments.first().filter(|first| first.arguments.is_none());
            match first.map(|first| &first.ident) {
                Some(name) if ty.path.segments.len() == 1 => Some(quote!(#name)),
                Some(owner) if owner.to_string().starts_with(char::is_uppercase) => None,
                _ => Some(quote!(())),
            }
        }
        Type::TraitObject(object) => {
            let is_generic =
                |it: &_| matches!(it, TypeParamBound::Trait(it) if !is_plain(&it.path));
            (!object.bounds.iter().any(is_generic)).then(|| quote!(()))
        }
        _ => None,
    }
}

/// The parts of an expression between `||`.
pub fn terms(expr: &Expr) -> Vec<&Expr> {
    operands(expr, |op| matches!(op, BinOp::Or(_)))
}

fn operands(expr: &Expr, splits: fn(&BinOp) -> bool) -> Vec<&Expr> {
    match expr {
        Expr::Paren(inner) => operands(&inner.expr, splits),
        Expr::Group(inner) => operands(&inner.expr, splits),
        Expr::Binary(both) if splits(&both.op) => {
            [operands(&both.left, splits), operands(&both.right, splits)].concat()
        }
        operand => vec![operand],
    }
}
