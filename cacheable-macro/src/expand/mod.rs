//! Emits the code. After the checks, nothing here can fail.

mod batch;
mod body;
mod configuration;
mod evict;
mod handle;
mod impl_block;
mod single;

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::{Error, Path, Result};

use crate::check;
use crate::method::Method;
use crate::parse::{Function, Options, Targets};

pub fn cacheable(options: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let Ok(function) = syn::parse2::<Function>(item.clone()) else {
        let block = syn::parse2(item).map_err(|_| {
            misplaced("`#[cacheable]` goes on a function, a method or an `impl` block")
        })?;
        return Ok(impl_block::expand(options, block));
    };
    let Expansion { function, companion } = method(function, syn::parse2(options)?, false)?;
    Ok(quote!(#function #companion))
}

pub fn cache_evict(targets: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let function = syn::parse2::<Function>(item).ok().filter(|function| function.body.is_some());
    let function = function
        .ok_or_else(|| misplaced("`#[cache_evict]` goes on a function or a method with a body"))?;
    let targets: Targets = syn::parse2(targets)?;
    check::function(&function, "cache_evict")?;
    Ok(evict::expand(&function, &targets))
}

fn misplaced(message: &str) -> Error {
    Error::new(Span::call_site(), format!("{message}; move or remove it"))
}

struct Expansion {
    function: TokenStream,
    /// The function that goes beside it, if any: usually the handle's.
    companion: TokenStream,
}

fn method(function: Function, options: Options, in_annotated_impl: bool) -> Result<Expansion> {
    let method = Method::new(function, options, in_annotated_impl);
    check::method(&method)?;
    let emitter = Emitter::new(&method);
    let Function { attrs, vis, sig, body } = &method.function;
    let function = match (body, method.options.path("batch")) {
        (None, _) => quote!(#(#attrs)* #vis #sig;),
        (Some(_), Some(single)) => emitter.batch(single),
        (Some(_), None) => emitter.single(),
    };
    Ok(Expansion { function, companion: emitter.companion() })
}

struct Emitter<'a> {
    method: &'a Method,
    /// The path of the runtime crate.
    krate: TokenStream,
    /// The path of its module for expansions.
    rt: TokenStream,
}

impl<'a> Emitter<'a> {
    fn new(method: &'a Method) -> Self {
        let krate = runtime_crate(method.options.path("crate"));
        Self { method, rt: quote!(#krate::__expansion), krate }
    }
}

fn runtime_crate(given: Option<&Path>) -> TokenStream {
    given.map_or_else(|| quote!(::cacheable_runtime), Path::to_token_stream)
}

/// One part stands for itself, as it does in an argument list.
fn tuple(parts: impl IntoIterator<Item = impl ToTokens>) -> TokenStream {
    match &parts.into_iter().collect::<Vec<_>>()[..] {
        [only] => only.to_token_stream(),
        parts => quote!((#(#parts),*)),
    }
}
