//! How a method and its handle find their `Cache`, and their entries in it.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::Expr;

use super::{Emitter, tuple};
use crate::method::Method;
use crate::parse::Borrow;
use crate::tokens::{self, private};

impl Emitter<'_> {
    /// Statements that find the method in its cache, as `__method`.
    pub fn find_method(&self) -> TokenStream {
        let [types, cache, method] = ["types", "cache", "method"].map(private);
        let (krate, find_cache, site, setup) =
            (&self.krate, self.cache(), self.site(), self.setup());
        let find_method = self.at_return_type(quote!((#types).method(#cache, #site, || #setup)));
        quote! {
            let #cache: &#krate::Cache = #find_cache;
            let #method = #find_method;
        }
    }

    /// Statements that evaluate the bound key parts, and the view of those.
    pub fn bind_parts(&self) -> (TokenStream, TokenStream) {
        let (mut parts, mut views) = self.evaluate(&self.method.key_parts().0, "bound");
        for value in self.method.inferred_parts() {
            let (rt, name) = (&self.rt, private(&format!("bound{}", views.len())));
            parts.extend(quote!(let #name = &(#value);));
            views.push(quote!(#rt::Probe::of(#name).view(#name)));
        }
        (parts, tuple(views))
    }

    /// Whether a bypassed call can find its `Cache`. `bypass` may be all that keeps an expression
    /// such as `self.cache.as_ref().unwrap()` from a panic.
    pub fn cache_is_always_there(&self) -> bool {
        fn is_there(expr: &Expr) -> bool {
            match expr {
                Expr::Path(_) => true,
                Expr::Field(field) => is_there(&field.base),
                Expr::Reference(inner) => is_there(&inner.expr),
                Expr::Unary(inner) => is_there(&inner.expr),
                Expr::Paren(inner) => is_there(&inner.expr),
                Expr::Group(inner) => is_there(&inner.expr),
                _ => quote!(#expr).to_string().replace(' ', "").ends_with("Cache::global()"),
            }
        }
        self.method.options.expr("cache").is_none_or(is_there)
    }

    fn cache(&self) -> TokenStream {
        let krate = &self.krate;
        let given = self.method.options.expr("cache").map(|expr| quote!(#expr));
        match given.or_else(|| self.cache_field()) {
            Some(cache) => tokens::located_at(&cache, quote!(&(#cache))),
            None => quote!(#krate::Cache::global()),
        }
    }

    /// `self.cache`, if that is where the entries are.
    fn cache_field(&self) -> Option<TokenStream> {
        let method = self.method;
        let receiver =
            method.function.receiver().filter(|_| method.options.expr("cache").is_none())?;
        Some(quote_spanned!(receiver.span()=> #receiver.cache))
    }

    /// Whether the `Cache` can stay borrowed while the body runs.
    pub fn cache_outlasts_body(&self) -> bool {
        let Method { function, options, .. } = self.method;
        options.expr("cache").is_none()
            && (function.receiver().is_none()
                || matches!(function.borrows_receiver(), Some(Borrow::Shared)))
    }

    /// Statements that explain what to do if the field is missing.
    pub fn require_cache_field(&self) -> Option<TokenStream> {
        Some(require_field(&self.rt, &self.cache_field()?))
    }
}

pub fn require_field(rt: &TokenStream, field: &TokenStream) -> TokenStream {
    let (search, owner) = (private("search"), tokens::located_at(field, quote!(Self)));
    quote! {
        let #search = #rt::Search::NEW;
        let _ = #field.__is_found(&#search);
        #search.require_field::<#owner>();
    }
}
