//! `#[cacheable]` on a trait: declares the handles at once, so that the attributes below it, such as
//! `#[automock]`, see them as ordinary methods.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{ItemTrait, TraitItem};

use super::impl_block::annotated;
use super::{Expansion, beside};
use crate::check;
use crate::method::Place;
use crate::parse::Options;

pub fn expand(written: TokenStream, mut block: ItemTrait) -> TokenStream {
    let defaults = syn::parse2(written)
        .and_then(|defaults| check::trait_defaults(&defaults).map(|()| defaults));
    // Beside the trait, because `#[automock]` panics at a macro call among its items.
    let mut errors = TokenStream::new();
    for item in &mut block.items {
        let Some((function, own)) = annotated(item) else { continue };
        let expansion = syn::parse2(own.clone()).and_then(|mut options: Options| {
            options.inherit(&defaults.clone().unwrap_or_default(), |_| true);
            super::method(function.clone(), options, Place::Unknown)
        });
        let expansion = expansion.unwrap_or_else(|error| {
            errors.extend(error.to_compile_error());
            let failed = Expansion::failed(&error, &function, &own);
            Expansion { function: function.to_token_stream(), ..failed }
        });
        *item = TraitItem::Verbatim(expansion.into_token_stream());
    }
    let block = quote!(#errors #block);
    match defaults {
        Ok(_) => block,
        Err(error) => beside(&error, block),
    }
}
