//! How a method and its handle find their `Cache`, and their entries in it.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};

use super::{Emitter, tuple};
use crate::method::Method;
use crate::parse::Borrow;
use crate::tokens::{self, private};

impl Emitter<'_> {
    /// Statements that find the method in its cache, as `__method`, and the view of its bound parts.
    pub fn find_method(&self) -> (TokenStream, TokenStream) {
        let [types, cache, method] = ["types", "cache", "method"].map(private);
        let (parts, views) = self.evaluate(&self.method.key_parts().0, "bound");
        let (krate, find_cache, site, setup) =
            (&self.krate, self.cache(), self.site(), self.setup());
        let find_method = self.at_return_type(quote!((#types).method(#cache, #site, || #setup)));
        let statements = quote! {
            let #cache: &#krate::Cache = #find_cache;
            let #method = #find_method;
            #parts
        };
        (statements, tuple(views))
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
        let (rt, field, search) = (&self.rt, self.cache_field()?, private("search"));
        let owner = tokens::located_at(&field, quote!(Self));
        Some(quote! {
            let #search = #rt::Search::NEW;
            #field.__is_found(&#search);
            #search.require_field::<#owner>();
        })
    }
}
