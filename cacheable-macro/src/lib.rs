//! `#[cacheable]` and the macros that go with it. Use them through `cacheable-runtime`.
//!
//! Each goes `parse` -> `check` -> `expand`, and emits only configuration and calls to the runtime.

mod check;
mod expand;
mod method;
mod parse;
mod scope;
mod sources;
mod tokens;

use proc_macro::TokenStream;

#[doc = include_str!("cacheable.md")]
#[proc_macro_attribute]
pub fn cacheable(options: TokenStream, item: TokenStream) -> TokenStream {
    expand::cacheable(options.into(), item.into()).into()
}

#[doc = include_str!("cache_evict.md")]
#[proc_macro_attribute]
pub fn cache_evict(targets: TokenStream, item: TokenStream) -> TokenStream {
    expand::cache_evict(targets.into(), item.into()).into()
}

#[doc = include_str!("cache_transaction.md")]
#[proc_macro_attribute]
pub fn cache_transaction(options: TokenStream, item: TokenStream) -> TokenStream {
    expand::cache_transaction(options.into(), item.into()).into()
}

#[doc = include_str!("table.md")]
#[proc_macro_derive(Table, attributes(table))]
pub fn derive_table(item: TokenStream) -> TokenStream {
    expand::derive_table(item.into()).into()
}

#[doc(hidden)]
#[proc_macro]
pub fn rows(input: TokenStream) -> TokenStream {
    expand::rows(input.into()).into()
}
