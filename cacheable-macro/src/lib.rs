//! The `#[cacheable]` and `#[cache_evict]` attributes. Use them through `cacheable-runtime`.
//!
//! Each goes `parse` -> `check` -> `expand`, and emits only configuration and calls to the runtime.

mod check;
mod expand;
mod method;
mod parse;
mod tokens;

use proc_macro::TokenStream;

#[doc = include_str!("cacheable.md")]
#[proc_macro_attribute]
pub fn cacheable(options: TokenStream, item: TokenStream) -> TokenStream {
    let expansion = expand::cacheable(options.into(), item.clone().into());
    or_unchanged(expansion, item)
}

#[doc = include_str!("cache_evict.md")]
#[proc_macro_attribute]
pub fn cache_evict(targets: TokenStream, item: TokenStream) -> TokenStream {
    let expansion = expand::cache_evict(targets.into(), item.clone().into());
    or_unchanged(expansion, item)
}

/// Keeps the item beside an error, so that its callers do not add errors of their own.
fn or_unchanged(
    expansion: syn::Result<proc_macro2::TokenStream>,
    item: TokenStream,
) -> TokenStream {
    match expansion {
        Ok(expansion) => expansion.into(),
        Err(error) => [error.into_compile_error().into(), item].into_iter().collect(),
    }
}
