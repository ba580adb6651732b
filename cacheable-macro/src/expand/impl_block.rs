//! `#[cacheable]` on an impl block: defaults for its annotated methods, and a home for their handles.

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::{Attribute, Error, Ident, ImplItem, ImplItemFn, ItemImpl, Meta, Result};

use super::Expansion;
use crate::check;
use crate::parse::{Flavor, Function, Options};
use crate::tokens;

pub fn expand(defaults: TokenStream, mut block: ItemImpl) -> TokenStream {
    let mut errors = Vec::new();
    let defaults = syn::parse2(defaults)
        .and_then(|defaults| check::impl_defaults(&defaults).map(|()| defaults));
    let defaults = defaults.map_err(|error| errors.push(error)).unwrap_or_default();

    let mut companions = Vec::new();
    for item in &mut block.items {
        let ImplItem::Fn(function) = item else { continue };
        let Some(position) = function.attrs.iter().position(is_cacheable) else { continue };
        let attribute = function.attrs.remove(position);
        match method(function, &attribute, &defaults) {
            Ok(Expansion { function, companion }) => {
                *item = ImplItem::Verbatim(function);
                companions.extend((!companion.is_empty()).then_some(companion));
            }
            Err(error) => errors.push(error),
        }
    }
    let inherent = match &block.trait_ {
        Some(_) if companions.is_empty() => TokenStream::new(),
        Some(_) => inherent_impl(&block, &companions)
            .map_err(|error| errors.push(error))
            .unwrap_or_default(),
        None => {
            block.items.extend(companions.into_iter().map(ImplItem::Verbatim));
            TokenStream::new()
        }
    };
    let errors = errors.iter().map(Error::to_compile_error);
    quote!(#(#errors)* #block #inherent)
}

fn is_cacheable(attribute: &Attribute) -> bool {
    attribute.path().segments.last().is_some_and(|last| last.ident == "cacheable")
}

fn method(written: &ImplItemFn, attribute: &Attribute, defaults: &Options) -> Result<Expansion> {
    let mut options: Options = match &attribute.meta {
        Meta::Path(_) => Options::default(),
        _ => attribute.parse_args()?,
    };
    let function: Function = syn::parse2(written.to_token_stream())?;
    let (is_batch, is_sync) =
        (options.path("batch").is_some(), function.flavor().0 == Flavor::Sync);
    let is_local = options.expr("remote").is_none();
    options.inherit(defaults, |option: &Ident| match &*option.to_string() {
        "timeout" if is_sync => false,
        "local_ttl" | "version" if is_local => false,
        option => !is_batch || check::BATCH_OPTIONS.contains(&option),
    });
    let is_argument = |name: &&Ident| {
        tokens::find(&function.sig.inputs, &|_, rest| {
            matches!(&rest[0], TokenTree::Ident(word) if word == *name)
                && tokens::is_punct(rest.get(1), ':')
        })
        .is_some()
    };
    options.skip.extend(defaults.skip.iter().filter(is_argument).cloned());
    super::method(function, options, true)
}

/// A trait impl can hold only the trait's own methods.
fn inherent_impl(block: &ItemImpl, companions: &[TokenStream]) -> Result<TokenStream> {
    let ItemImpl { attrs, generics, self_ty, trait_, items, .. } = block;
    let mut types = generics.type_params().map(|parameter| &parameter.ident);
    if let Some(parameter) = types.find(|parameter| tokens::find_word(self_ty, parameter).is_none())
    {
        let message = format!(
            "`{parameter}` is not part of the implementing type, so an inherent impl cannot hold the handles; \
             remove the attribute from the impl block, and put `#[cacheable]` on the trait's methods"
        );
        return Err(Error::new(parameter.span(), message));
    }
    let trait_ = trait_.as_ref().map(|(path, _)| path);
    let is_trait_item = |tree: &TokenTree| {
        items.iter().any(|item| matches!((item, tree), (ImplItem::Type(item), TokenTree::Ident(name)) if item.ident == *name))
    };
    let companions = companions.iter().map(|companion| {
        tokens::rewrite(companion, &|rest| match rest {
            [owner, _, _, item, ..]
                if tokens::is_word(Some(owner), "Self") && is_trait_item(item) =>
            {
                Some((4, quote!(<Self as #trait_>::#item)))
            }
            _ => None,
        })
    });
    let companions = companions.map(|companion| {
        let mut companion: ImplItemFn = syn::parse2(companion)?;
        if !companion.sig.ident.to_string().ends_with("_site") {
            companion.vis = syn::parse_quote!(pub);
        }
        Ok(companion)
    });
    let companions = companions.collect::<Result<Vec<_>>>()?;
    let conditions = attrs.iter().filter(|attr| attr.path().is_ident("cfg"));
    let (parameters, _, where_clause) = generics.split_for_impl();
    Ok(quote! {
        #(#conditions)*
        #[allow(private_interfaces)]
        impl #parameters #self_ty #where_clause { #(#companions)* }
    })
}
