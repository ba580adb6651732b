//! A function's signature. Its body stays as raw tokens.

use proc_macro2::{Delimiter, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::parse::{Parse, ParseStream};
use syn::spanned::Spanned;
use syn::{
    Attribute, FnArg, GenericArgument, GenericParam, Generics, Ident, Pat, PatIdent, PathArguments,
    ReceiverKind, Result, ReturnType, Signature, Token, Type, TypeParamBound, Visibility, braced,
    parse_quote, parse_quote_spanned,
};

use crate::tokens::{self, private};

#[derive(Clone)]
pub struct Function {
    pub attrs: Vec<Attribute>,
    pub vis: Visibility,
    pub sig: Signature,
    /// `None` for a trait's method that ends in `;`.
    pub body: Option<Body>,
}

#[derive(Clone)]
pub struct Body {
    pub inner_attrs: Vec<Attribute>,
    pub statements: TokenStream,
    pub span: Span,
}

impl Parse for Function {
    fn parse(input: ParseStream) -> Result<Self> {
        let (attrs, vis, sig) =
            (input.call(Attribute::parse_outer)?, input.parse()?, input.parse()?);
        let body = match input.parse::<Option<Token![;]>>()? {
            Some(_) => None,
            None => {
                let inside;
                let span = braced!(inside in input).span.join();
                Some(Body {
                    inner_attrs: inside.call(Attribute::parse_inner)?,
                    statements: inside.parse()?,
                    span,
                })
            }
        };
        Ok(Self { attrs, vis, sig, body })
    }
}

impl ToTokens for Function {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        let Self { attrs, vis, sig, body } = self;
        let body = body.as_ref().map_or(quote!(;), |Body { inner_attrs, statements, span }| {
            tokens::delimited(Delimiter::Brace, quote!(#(#inner_attrs)* #statements), *span)
        });
        tokens.extend(quote!(#(#attrs)* #vis #sig #body));
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flavor {
    Sync,
    Async,
    /// `-> impl Future<Output = T>`
    ImplFuture,
    /// `-> Pin<Box<dyn Future<Output = T>>>`, which is what `#[async_trait]` leaves, or `BoxFuture`.
    BoxedFuture,
}

pub struct Argument {
    /// The user's name for it, or a private one if it is a pattern.
    pub name: Ident,
    pub pattern: Option<Pat>,
    pub ty: Type,
}

impl Argument {
    /// The variables that the user's code knows it by.
    pub fn variables(&self) -> Vec<Ident> {
        self.pattern.as_ref().map_or_else(|| vec![self.name.clone()], variables_in)
    }
}

/// The variables that a pattern binds.
pub fn variables_in(pattern: &Pat) -> Vec<Ident> {
    fn collect(trees: Vec<TokenTree>, variables: &mut Vec<Ident>) {
        for (position, tree) in trees.iter().enumerate() {
            match tree {
                TokenTree::Group(group) => collect(tokens::trees(group.stream()), variables),
                TokenTree::Ident(word) if !tokens::is_punct(trees.get(position + 1), ':') => {
                    let text = word.to_string();
                    if !text.starts_with(char::is_uppercase)
                        && !["_", "mut", "ref"].contains(&&*text)
                    {
                        variables.push(word.clone());
                    }
                }
                _ => {}
            }
        }
    }
    let mut variables = Vec::new();
    collect(tokens::trees(pattern), &mut variables);
    variables
}

#[derive(Clone, Copy)]
pub enum Borrow {
    Shared,
    /// With the place of the `mut`.
    Mutable(Span),
}

impl Borrow {
    pub fn of(ty: &Type) -> Option<Self> {
        let Type::Reference(reference) = ungroup(ty) else { return None };
        Some(reference.mutability.map_or(Self::Shared, |keyword| Self::Mutable(keyword.span)))
    }
}

/// How a value reaches the function.
pub enum Passing<'a> {
    Owned(&'a Type),
    Borrowed(&'a Type),
    OptionBorrowed(&'a Type),
}

impl<'a> Passing<'a> {
    pub fn of(ty: &'a Type) -> Self {
        let borrowed = |ty: &'a Type| match ungroup(ty) {
            Type::Reference(reference) if reference.mutability.is_none() => Some(&*reference.elem),
            _ => None,
        };
        match (borrowed(ty), last_argument_of(ty, &["Option"]).and_then(borrowed)) {
            (Some(inner), _) => Self::Borrowed(inner),
            (_, Some(inner)) => Self::OptionBorrowed(inner),
            _ => Self::Owned(ty),
        }
    }

    pub fn inner(&self) -> &'a Type {
        let (Self::Owned(inner) | Self::Borrowed(inner) | Self::OptionBorrowed(inner)) = self;
        inner
    }
}

impl Function {
    /// The arguments after the receiver. Patterns are named in the signature, to be bound in the body.
    pub fn name_arguments(&mut self) -> Vec<Argument> {
        let typed = self.sig.inputs.iter_mut().filter_map(|input| match input {
            FnArg::Typed(typed) => Some(typed),
            FnArg::Receiver(_) => None,
        });
        let name = |(position, typed): (usize, &mut syn::PatType)| {
            let ty = (*typed.ty).clone();
            if let Pat::Ident(PatIdent { by_ref: None, subpat: None, ident, .. }) = &*typed.pat {
                return Argument { name: ident.clone(), pattern: None, ty };
            }
            let name = private(&format!("argument{position}"));
            let pattern = std::mem::replace(&mut *typed.pat, parse_quote!(#name));
            Argument { name, pattern: Some(pattern), ty }
        };
        typed.enumerate().map(name).collect()
    }

    /// How the function is called, and the type that a call yields in the end.
    pub fn flavor(&self) -> (Flavor, Type) {
        let written = match &self.sig.output {
            ReturnType::Type(_, ty) => (**ty).clone(),
            ReturnType::Default => parse_quote_spanned!(self.sig.ident.span()=> ()),
        };
        let boxed = last_argument_of(&written, &["Pin"])
            .and_then(|boxed| last_argument_of(boxed, &["Box"]));
        let (flavor, output) = match (ungroup(&written), boxed.map(ungroup)) {
            _ if self.sig.asyncness.is_some() => return (Flavor::Async, written),
            (Type::ImplTrait(future), _) => (Flavor::ImplFuture, future_output(&future.bounds)),
            (_, Some(Type::TraitObject(future))) => {
                (Flavor::BoxedFuture, future_output(&future.bounds))
            }
            _ => {
                (Flavor::BoxedFuture, last_argument_of(&written, &["BoxFuture", "LocalBoxFuture"]))
            }
        };
        output.map_or((Flavor::Sync, written.clone()), |output| (flavor, output.clone()))
    }

    /// Where a returned future is declared `'static`.
    pub fn detached_future(&self) -> Option<Span> {
        let (Flavor::ImplFuture | Flavor::BoxedFuture, output) = self.flavor() else { return None };
        let find = |ty: &dyn ToTokens| {
            tokens::find(ty, &|_, rest| tokens::is_word(rest.first(), "static"))
        };
        find(&self.sig.output).filter(|_| find(&output).is_none())
    }

    pub fn borrows_receiver(&self) -> Option<Borrow> {
        let mutability = match &self.sig.receiver()?.kind {
            ReceiverKind::Reference(_, _, mutability) => mutability,
            ReceiverKind::Typed(_, ty) => return Borrow::of(ty),
            _ => return None,
        };
        Some(mutability.map_or(Borrow::Shared, |keyword| Borrow::Mutable(keyword.span)))
    }

    /// The user's own `self`, which inside `macro_rules!` differs from one made here.
    pub fn receiver(&self) -> Option<Ident> {
        self.sig.receiver().map(|receiver| Ident::new("self", receiver.self_token.span()))
    }
}

pub fn parameter_name(parameter: &GenericParam) -> &Ident {
    match parameter {
        GenericParam::Lifetime(parameter) => &parameter.lifetime.ident,
        GenericParam::Type(parameter) => &parameter.ident,
        GenericParam::Const(parameter) => &parameter.ident,
    }
}

/// The parameters that instantiations differ in.
pub fn types_and_constants(generics: &Generics) -> impl Iterator<Item = &Ident> {
    generics
        .params
        .iter()
        .filter(|parameter| !matches!(parameter, GenericParam::Lifetime(_)))
        .map(parameter_name)
}

/// Looks through parentheses and the invisible groups of `macro_rules!`.
pub fn ungroup(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => ungroup(&group.elem),
        Type::Paren(parenthesized) => ungroup(&parenthesized.elem),
        other => other,
    }
}

/// Whether a type is written as one that the runtime compares by its bits.
pub fn is_float(ty: &Type) -> bool {
    match ungroup(ty) {
        Type::Path(name) if name.path.is_ident("f32") || name.path.is_ident("f64") => true,
        Type::Array(array) => is_float(&array.elem),
        Type::Tuple(tuple) => {
            matches!(tuple.elems.len(), 2 | 3) && tuple.elems.iter().all(is_float)
        }
        other => last_argument_of(other, &["Option"]).is_some_and(is_float),
    }
}

fn last_argument<'a>(path: &'a syn::Path, names: &[&str]) -> Option<&'a GenericArgument> {
    let segment =
        path.segments.last().filter(|last| names.iter().any(|name| last.ident == name))?;
    match &segment.arguments {
        PathArguments::AngleBracketed(arguments) => arguments.args.last(),
        _ => None,
    }
}

pub fn last_argument_of<'a>(ty: &'a Type, names: &[&str]) -> Option<&'a Type> {
    let Type::Path(ty) = ungroup(ty) else { return None };
    match last_argument(&ty.path, names)? {
        GenericArgument::Type(argument) => Some(argument),
        _ => None,
    }
}

fn future_output<'a>(bounds: impl IntoIterator<Item = &'a TypeParamBound>) -> Option<&'a Type> {
    bounds.into_iter().find_map(|bound| match bound {
        TypeParamBound::Trait(bound) => match last_argument(&bound.path, &["Future"])? {
            GenericArgument::AssocType(output) => Some(&output.ty),
            _ => None,
        },
        _ => None,
    })
}
