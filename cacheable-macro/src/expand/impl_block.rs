//! `#[cacheable]` on an impl block: defaults for its annotated methods, and a home for their handles.

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::parse::Parser;
use syn::punctuated::Punctuated;
use syn::{
    Attribute, Expr, Ident, ImplItem, ItemImpl, Meta, Result, Token, Type, Visibility, parse_quote,
};

use super::bypass::terms;
use super::{Expansion, beside, is_named};
use crate::method::Place;
use crate::parse::{
    Argument, Flavor, Function, Options, Target, Targets, Time, types_and_constants, ungroup,
};
use crate::{check, scope, tokens};

pub fn expand(written: &TokenStream, mut block: ItemImpl) -> TokenStream {
    let defaults = syn::parse2(written.clone())
        .and_then(|defaults| check::impl_defaults(&defaults, &block).map(|()| defaults));
    let home = check::inherent_home(&block);
    let is_in_self = |name| tokens::find_word(&block.self_ty, name).is_some();
    let place = Place::Impl {
        parameters: types_and_constants(&block.generics).cloned().collect(),
        are_all_in_self: types_and_constants(&block.generics).all(is_in_self),
    };

    let arguments = Arguments::of(&block);
    let mut homeless = Vec::new();
    for mut item in std::mem::take(&mut block.items).into_iter().flat_map(split_on_condition) {
        if let (ImplItem::Fn(function), Ok(defaults)) = (&mut item, &defaults) {
            function.attrs.iter_mut().for_each(|attribute| pass_cache_on(attribute, defaults));
        }
        let Some((function, own)) = annotated(&item) else {
            block.items.push(item);
            continue;
        };
        let all_options = quote!(#written, #own);
        let stays = block.trait_.is_none() || names_declarer(&all_options);
        let expand = || {
            let options = options(own, &function, &defaults.clone()?, &arguments)?;
            let expansion = super::method(function.clone(), options, place.clone())?;
            match !stays && !expansion.handle.is_empty() {
                true => home.clone().map(|()| expansion),
                false => Ok(expansion),
            }
        };
        let Expansion { function, handle } =
            expand().unwrap_or_else(|error| Expansion::failed(&error, &function, &all_options));
        block.items.push(ImplItem::Verbatim(function));
        match stays {
            true => block.items.extend(handle.into_iter().map(ImplItem::Verbatim)),
            false => homeless.extend(handle),
        }
    }

    let inherent = (home.is_ok() && !homeless.is_empty()).then(|| inherent_impl(&block, &homeless));
    match defaults {
        Ok(_) => quote!(#block #inherent),
        Err(error) => beside(&error, quote!(#block #inherent)),
    }
}

/// Gives the patterns of a `#[cache_evict]` the block's `cache`.
fn pass_cache_on(attribute: &mut Attribute, defaults: &Options) {
    if let (true, Meta::List(list), Some(cache)) =
        (is_named(attribute, "cache_evict"), &mut attribute.meta, defaults.expr("cache"))
        && let Ok(Targets { cache: None, targets, .. }) = syn::parse2(list.tokens.clone())
        && !Target::patterns(&targets).is_empty()
    {
        let written = &list.tokens;
        list.tokens = quote!(cache = #cache, #written);
    }
}

/// Whether the options, which may not parse, include `handle = Trait`.
fn names_declarer(options: &TokenStream) -> bool {
    tokens::trees(options).windows(3).any(|option| {
        let is = |position, word| tokens::is_word(option.get(position), word);
        is(0, "handle") && tokens::is_punct(option.get(1), '=') && !is(2, "true") && !is(2, "false")
    })
}

/// Turns a method under `#[cfg_attr(condition, cacheable)]` into one for each case. Left to the
/// compiler, the attribute would be expanded later, without the defaults.
fn split_on_condition(item: ImplItem) -> Vec<ImplItem> {
    let ImplItem::Fn(function) = &item else { return vec![item] };
    let found = function.attrs.iter().enumerate().find_map(|(position, attribute)| {
        conditional_attributes(attribute).map(|found| (position, found))
    });
    let Some((position, (condition, attributes))) = found else { return vec![item] };
    let (mut with, mut without) = (function.clone(), function.clone());
    let added = attributes.iter().map(|attribute| parse_quote!(#[#attribute]));
    with.attrs.splice(position..=position, added.chain([parse_quote!(#[cfg(#condition)])]));
    without.attrs[position] = parse_quote!(#[cfg(not(#condition))]);
    [with, without].into_iter().map(ImplItem::Fn).flat_map(split_on_condition).collect()
}

/// The condition and the attributes of a `cfg_attr` that holds ours.
fn conditional_attributes(
    attribute: &Attribute,
) -> Option<(TokenStream, Punctuated<Meta, Token![,]>)> {
    let list = attribute.meta.require_list().ok().filter(|list| list.path.is_ident("cfg_attr"))?;
    let trees = tokens::trees(&list.tokens);
    let comma = trees.iter().position(|tree| tokens::is_punct(Some(tree), ','))?;
    let (condition, rest) = (&trees[..comma], &trees[comma + 1..]);
    tokens::find(quote!(#(#rest)*), &|_, rest| tokens::is_word(rest.first(), "cacheable"))?;
    let attributes = Punctuated::parse_terminated.parse2(quote!(#(#rest)*)).ok()?;
    Some((quote!(#(#condition)*), attributes))
}

/// An annotated method without its attribute, and that attribute's options.
pub fn annotated(item: &impl ToTokens) -> Option<(Function, TokenStream)> {
    let mut function: Function = syn::parse2(item.to_token_stream()).ok()?;
    let position = function.attrs.iter().position(|it| is_named(it, "cacheable"))?;
    let options = match function.attrs.remove(position).meta {
        Meta::Path(_) => TokenStream::new(),
        Meta::List(list) => list.tokens,
        Meta::NameValue(pair) => pair.value.into_token_stream(),
    };
    Some((function, options))
}

/// The arguments of a block's annotated methods.
#[derive(Default)]
struct Arguments {
    /// Of those that take the block's `bypass` whole, which shows the types that it is written for.
    inheriting: Vec<Argument>,
    others: Vec<Argument>,
}

impl Arguments {
    fn of(block: &ItemImpl) -> Self {
        let mut arguments = Self::default();
        let items = block.items.iter().cloned().flat_map(split_on_condition);
        for (mut function, own) in items.filter_map(|item| annotated(&item)) {
            match syn::parse2(own).is_ok_and(|own: Options| own.expr("bypass").is_some()) {
                true => arguments.others.extend(function.name_arguments()),
                false => arguments.inheriting.extend(function.name_arguments()),
            }
        }
        arguments
    }

    /// Whether a function has all that a term of the block's `bypass` uses.
    fn can_evaluate(&self, term: &Expr, function: &Function, skipped: &[Ident]) -> bool {
        let own = function.clone().name_arguments();
        let has = |variable: &Ident| {
            let types_in = |arguments: &[Argument]| -> Vec<_> {
                let named = arguments.iter().filter(|it| it.variables().contains(variable));
                named.map(|argument| referent(&argument.ty)).collect()
            };
            let meant = types_in(&self.inheriting);
            types_in(&own).iter().any(|ty| meant.is_empty() || meant.contains(ty))
        };
        let all = self.inheriting.iter().chain(&self.others).flat_map(Argument::variables);
        let mut variables = all.chain(skipped.iter().filter(|name| *name != "self").cloned());
        variables.all(|variable| scope::find_free(term, &variable).is_none() || has(&variable))
            && (function.receiver().is_some() || !tokens::uses_self(term))
            && (function.flavor().0 != Flavor::Sync || !tokens::has_word(term, "await"))
    }
}

/// A type as it is written, but for references and the names of lifetimes.
fn referent(ty: &Type) -> String {
    match ungroup(ty) {
        Type::Reference(reference) => referent(&reference.elem),
        other => tokens::elide_lifetimes(other).to_string(),
    }
}

/// A method's own options, and those of the defaults that can apply to it.
fn options(
    own: TokenStream,
    function: &Function,
    defaults: &Options,
    arguments: &Arguments,
) -> Result<Options> {
    let mut options: Options = syn::parse2(own)?;
    // A switch on the block must not stop short of the methods that have a `bypass` of their own.
    for term in defaults.expr("bypass").into_iter().flat_map(terms).rev() {
        if arguments.can_evaluate(term, function, &defaults.skip) {
            options.widen_bypass(term);
        }
    }
    let is_batch = options.batch().is_some();
    let is_local = options.expr("remote").is_none();
    let never_expires = matches!(options.time("ttl"), Some(Time::Never));
    options.inherit(defaults, |option| match &*option.to_string() {
        "timeout" if function.flavor().0 == Flavor::Sync => false,
        "local_ttl" | "version" if is_local => false,
        "stale" if never_expires => false,
        option => !is_batch || check::BATCH_OPTIONS.contains(&option),
    });
    let arguments = function.clone().name_arguments();
    let is_argument = |name: &&Ident| match *name == "self" {
        true => function.receiver().is_some(),
        false => arguments.iter().any(|argument| argument.name == **name),
    };
    options.skip.extend(defaults.skip.iter().filter(is_argument).cloned());
    Ok(options)
}

/// A trait impl can hold only the trait's own methods.
fn inherent_impl(block: &ItemImpl, handles: &[TokenStream]) -> TokenStream {
    let ItemImpl { attrs, generics, self_ty, trait_, items, .. } = block;
    let trait_ = trait_.as_ref().map(|(path, _)| path);
    let is_associated_type = |tree: &TokenTree| {
        items.iter().any(|item| matches!((item, tree), (ImplItem::Type(item), TokenTree::Ident(name)) if item.ident == *name))
    };
    let handles = handles.iter().map(|handle| {
        let handle = tokens::rewrite(handle, &|rest| match rest {
            [owner, _, _, item, ..]
                if tokens::is_word(Some(owner), "Self") && is_associated_type(item) =>
            {
                Some((4, quote!(<Self as #trait_>::#item)))
            }
            _ => None,
        });
        match syn::parse2::<Function>(handle.clone()) {
            Ok(handle) => {
                let vis = Visibility::Public(Token![pub](handle.sig.fn_token.span));
                Function { vis, ..handle }.into_token_stream()
            }
            Err(_) => handle,
        }
    });
    let conditions = attrs.iter().filter(|attr| attr.path().is_ident("cfg"));
    let (parameters, _, where_clause) = generics.split_for_impl();
    quote! {
        #(#conditions)*
        #[allow(private_interfaces)]
        impl #parameters #self_ty #where_clause { #(#handles)* }
    }
}
