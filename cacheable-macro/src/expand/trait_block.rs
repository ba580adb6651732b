//! `#[cacheable]` on a trait: declares the handles at once, so that the attributes below it, such as
//! `#[automock]`, see them as ordinary methods.

use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::{ItemTrait, TraitItem};

use super::impl_block::annotated;
use super::{Expansion, beside};
use crate::check;
use crate::method::Place;
use crate::parse::Options;

pub fn expand(written: TokenStream, mut block: ItemTrait) -> TokenStream {
    let defaults = syn::parse2(written)
        .and_then(|defaults| check::trait_defaults(&defaults).map(|()| defaults));
    for item in &mut block.items {
        let Some((function, own)) = annotated(item) else { continue };
        let expansion = syn::parse2(own.clone()).and_then(|mut options: Options| {
            options.inherit(&defaults.clone().unwrap_or_default(), |_| true);
            super::method(function.clone(), options, Place::Unknown)
        });
        let expansion =
            expansion.unwrap_or_else(|error| Expansion::failed(&error, &function, &own));
        *item = TraitItem::Verbatim(expansion.into_token_stream());
    }
    match defaults {
        Ok(_) => block.into_token_stream(),
        Err(error) => beside(&error, block),
    }
}
