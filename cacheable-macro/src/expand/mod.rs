//! Emits the code. After the checks, nothing here can fail.

mod batch;
mod body;
mod bypass;
mod cache;
mod configuration;
mod detached;
mod evict;
mod handle;
mod impl_block;
mod patterns;
mod returns;
mod schema;
mod single;
mod site;
mod table;
mod trait_block;
mod types;

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::parse::{ParseStream, Parser};
use syn::{Attribute, Error, Path, Result, Token};

use crate::check;
use crate::method::{Method, Place, handle_name};
use crate::parse::{Function, Options, Table, Target, Targets};
use crate::tokens;

pub fn cacheable(options: TokenStream, item: TokenStream) -> TokenStream {
    if let Ok(function) = syn::parse2::<Function>(item.clone()) {
        return syn::parse2(options.clone())
            .and_then(|options| method(function.clone(), options, Place::Unknown))
            .unwrap_or_else(|error| Expansion::failed(&error, &function, &options))
            .into_token_stream();
    }
    if let Ok(block) = syn::parse2(item.clone()) {
        return trait_block::expand(options, block);
    }
    match syn::parse2(item.clone()) {
        Ok(block) => impl_block::expand(&options, block),
        Err(_) => beside(
            &misplaced("`#[cacheable]` goes on a function, a method, an `impl` block or a trait"),
            item,
        ),
    }
}

pub fn cache_evict(targets: TokenStream, item: TokenStream) -> TokenStream {
    around_body("cache_evict", item, |function| {
        let targets: Targets = syn::parse2(targets)?;
        check::evictions(&targets)?;
        Ok(evict::evict(function, &targets))
    })
}

pub fn cache_transaction(options: TokenStream, item: TokenStream) -> TokenStream {
    around_body("cache_transaction", item, |function| {
        let parsed = syn::parse2::<Targets>(options.clone()).ok();
        let parsed = parsed.filter(|it| it.targets.is_empty() && it.cache.is_none()).ok_or_else(|| {
            Error::new_spanned(options, "a transaction covers every cache and takes no targets; put those in `#[cache_evict]`")
        })?;
        Ok(evict::transaction(function, &parsed))
    })
}

fn around_body(
    attribute: &str,
    item: TokenStream,
    expand: impl FnOnce(&Function) -> Result<TokenStream>,
) -> TokenStream {
    let function = syn::parse2::<Function>(item.clone()).ok().filter(|it| it.body.is_some());
    let expansion = function
        .ok_or_else(|| {
            misplaced(&format!("`#[{attribute}]` goes on a function or a method with a body"))
        })
        .and_then(|function| {
            check::function(&function, attribute).and_then(|()| expand(&function))
        });
    expansion.unwrap_or_else(|error| beside(&error, item))
}

pub fn derive_table(item: TokenStream) -> TokenStream {
    let item = syn::parse2(item).map_err(|_| misplaced("`#[derive(Table)]` goes on a struct"));
    item.and_then(Table::new).map_or_else(Error::into_compile_error, |table| table::expand(&table))
}

/// The input starts with the path of the runtime.
pub fn rows(input: TokenStream) -> TokenStream {
    let expand = |input: ParseStream| {
        let krate = input.parse::<proc_macro2::TokenTree>()?.into_token_stream();
        input.parse::<Token![,]>()?;
        let targets = Target::list(input)?;
        check::only_patterns(&targets)?;
        Ok(patterns::Patterns { krate: &krate }.rows(&targets))
    };
    expand.parse2(input).unwrap_or_else(Error::into_compile_error)
}

fn misplaced(message: &str) -> Error {
    Error::new(Span::call_site(), format!("{message}; move or remove it"))
}

/// Keeps the item beside an error, so that its users do not add errors of their own.
fn beside(error: &Error, item: impl ToTokens) -> TokenStream {
    let error = error.to_compile_error();
    quote!(#error #item)
}

struct Expansion {
    function: TokenStream,
    /// If there is to be a handle, the function that returns it and the items that go with that.
    handle: Vec<TokenStream>,
}

impl ToTokens for Expansion {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        let Self { function, handle } = self;
        tokens.extend(quote!(#function #(#handle)*));
    }
}

impl Expansion {
    /// The function as written. The error is also in the handle's type, which silences its uses.
    fn failed(error: &Error, function: &Function, options: &TokenStream) -> Self {
        let has_no_handle = tokens::trees(options).windows(3).any(|option| {
            let is = |position, word| tokens::is_word(option.get(position), word);
            is(0, "batch") || is(0, "handle") && is(2, "false")
        });
        let (vis, name) = (&function.vis, handle_name(&function.sig.ident));
        let receiver = function.receiver().map(|receiver| quote!(&#receiver,));
        let body = function.body.as_ref().map_or(quote!(;), |_| quote!({ loop {} }));
        let length = error.to_compile_error();
        let origin = site::origin_name(&function.sig.ident);
        let handle = vec![
            quote!(#vis fn #name(#receiver) -> [(); #length] #body),
            quote!(#vis fn #origin(#receiver _types: [(); #length]) -> [(); #length] { loop {} }),
        ];
        Self {
            function: beside(error, function),
            handle: if has_no_handle { Vec::new() } else { handle },
        }
    }
}

fn method(function: Function, options: Options, place: Place) -> Result<Expansion> {
    let method = Method::new(with_transaction_inside(function)?, options, place);
    check::method(&method)?;
    let emitter = Emitter::new(&method);
    let function = match (&method.function.body, method.options.batch()) {
        (None, _) => method.function.to_token_stream(),
        (Some(_), Some(single)) => emitter.batch(single),
        (Some(_), None) => emitter.single(),
    };
    let handle = if method.has_handle() { emitter.handle() } else { Vec::new() };
    Ok(Expansion { function, handle })
}

/// Left for the compiler to expand later, a transaction would enclose the lookup and bypass it.
fn with_transaction_inside(mut function: Function) -> Result<Function> {
    let position = function.attrs.iter().position(|it| is_named(it, "cache_transaction"));
    let (Some(position), Some(body)) = (position, &mut function.body) else { return Ok(function) };
    let (attribute, statements) = (function.attrs.remove(position), &body.statements);
    // That keeps its import in use.
    body.statements = quote!(#attribute fn _transaction() {} #statements);
    let options = attribute.meta.require_list().map(|list| list.tokens.clone()).unwrap_or_default();
    syn::parse2(evict::transaction(&function, &syn::parse2(options)?))
}

fn is_named(attribute: &Attribute, name: &str) -> bool {
    attribute.path().segments.last().is_some_and(|last| last.ident == name)
}

struct Emitter<'a> {
    method: &'a Method,
    /// The path of the runtime crate.
    krate: TokenStream,
    /// The path of its module for expansions.
    rt: TokenStream,
    /// A hash of the function as it is written.
    fingerprint: u64,
}

impl<'a> Emitter<'a> {
    fn new(method: &'a Method) -> Self {
        let krate = runtime_crate(method.options.path("crate"));
        Self {
            method,
            rt: quote!(#krate::__expansion),
            krate,
            fingerprint: site::fingerprint(&method.function),
        }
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
