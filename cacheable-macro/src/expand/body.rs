//! Wraps a function's body so that the runtime can run it, and puts new statements in its place.

use proc_macro2::{Delimiter, Span, TokenStream};
use quote::{ToTokens, quote};

use crate::parse::{Flavor, Function};
use crate::tokens::{self, delimited};

pub struct Wrapper<'a> {
    pub function: &'a Function,
    pub rt: &'a TokenStream,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Captures {
    Move,
    /// For a body that may run more than once, or whose arguments are read after it.
    Borrow,
}

impl Wrapper<'_> {
    fn flavor(&self) -> Flavor {
        self.function.flavor().0
    }

    pub fn statements(&self) -> TokenStream {
        self.function.body.iter().map(|body| body.statements.clone()).collect()
    }

    fn span(&self) -> Span {
        self.function.body.as_ref().map_or_else(Span::call_site, |body| body.span)
    }

    /// A closure for a sync function, and a future for any other. Neither does anything until it is
    /// run, not even what the body does before it makes its own future.
    pub fn runnable(
        &self,
        prelude: &TokenStream,
        statements: TokenStream,
        captures: Captures,
    ) -> TokenStream {
        let rt = self.rt;
        let (flavor, returns) = self.function.flavor();
        let returns = match tokens::find_impl_trait(&returns) {
            Some(_) => quote!(_),
            None => quote!(#returns),
        };
        // Located at the user's braces for type errors, but generated as far as lints can tell.
        let block =
            delimited(Delimiter::Brace, statements, self.span().resolved_at(Span::mixed_site()));
        let capture = (captures != Captures::Borrow).then(|| quote!(move));
        let awaited = match flavor {
            Flavor::Sync if prelude.is_empty() => return quote!(#capture || -> #returns #block),
            Flavor::Sync => return quote!(#capture || -> #returns { #prelude #block }),
            Flavor::Async => quote!(if false { return #rt::returns::<#returns>(); } #block),
            Flavor::ImplFuture => quote!(#rt::run_future::<#returns, _>(#capture || #block).await),
            Flavor::BoxedFuture => {
                // The body may be given copies that do not live as long as the arguments.
                let output = tokens::elide_lifetimes(&self.function.sig.output);
                quote!(#rt::run(#capture || #output #block).await)
            }
        };
        quote!(async #capture { #prelude #awaited })
    }

    /// Gets the output of one of the runtime's futures.
    pub fn resolve(&self, future: &TokenStream) -> TokenStream {
        let rt = self.rt;
        match self.flavor() {
            Flavor::Sync => quote!(#rt::block_on(#future)),
            _ => quote!(#future.await),
        }
    }

    /// The function as it was written, with these statements for a body.
    pub fn function_with(&self, statements: &TokenStream) -> TokenStream {
        let (mut function, rt) = (self.function.clone(), self.rt);
        if let Some(body) = &mut function.body {
            body.statements = match self.flavor() {
                Flavor::Sync | Flavor::Async => statements.clone(),
                // A bare block would make clippy suggest an `async fn`.
                Flavor::ImplFuture => quote!(::core::convert::identity(async move { #statements })),
                Flavor::BoxedFuture => quote!(#rt::Box::pin(async move { #statements })),
            };
        }
        function.into_token_stream()
    }
}
